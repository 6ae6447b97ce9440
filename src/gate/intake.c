#include "gate/intake.h"

#include "gate/trail.h"
#include "json/schema.h"

#include <stdlib.h>
#include <string.h>

struct span spelling_shown(const struct spelling *args)
{
    return buffer_span(args->redacted.length ? &args->redacted : &args->text);
}

void spelling_free(struct spelling *args)
{
    buffer_free(&args->text);
    buffer_free(&args->redacted);
    json_decref(args->abridged);
    args->abridged = NULL;
}

static void spell(struct intake *intake, const struct gate_settings *settings, json_t *args)
{
    struct redactor redactor = {.globs = &settings->redact};
    scoped_json shown = redact_args(&redactor, args);
    intake->secrets = redactor.secrets;
    value_dump(args, &intake->args.text);
    if (shown != args)
        value_dump(shown, &intake->args.redacted);
    if (settings->audit_path)
        intake->args.abridged = trail_abridge(spelling_shown(&intake->args), shown);
}

static bool holds_tag(const json_t *value)
{
    const char *key;
    const json_t *part;
    json_object_foreach ((json_t *)value, key, part) {
        if (strcmp(key, "$cloche") == 0 || holds_tag(part))
            return true;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (holds_tag(json_array_get(value, i)))
            return true;
    }
    return false;
}

static int check(const struct tool *tool, const json_t *args, struct error *err)
{
    if (!json_is_object(args) || json_object_get(args, "$cloche"))
        return fail(err, 0, "expected a map");
    if (tool->takes_plain_json && holds_tag(args))
        return fail(err, 0, "it takes plain JSON, with no bytes, NaN or infinity");
    return schema_check(tool->schema, args, err) <= SCHEMA_DOUBTFUL ? -1 : 0;
}

static struct digest digest_call(const char *tool, const json_t *args)
{
    scoped_buffer text = {0};
    buffer_add(&text, (struct span){tool, strlen(tool) + 1});
    canonical_add(args, &text);
    return digest_of(buffer_span(&text));
}

static void judge(struct intake *intake, const struct gate_settings *settings, const json_t *args)
{
    struct error err;
    const struct tool *tool = intake->tool = toolset_find(&settings->tools, intake->name, &err);
    intake->refused_as = CALL_INVALID;
    if (!tool) {
        intake->refusal = string_copy(err.message);
    } else if (check(tool, args, &err) < 0) {
        intake->refusal = string_format("bad arguments for %s: %s", tool->name, err.message);
    } else if (policy_judge(&settings->policy, tool, args, &intake->asks_because) == RULING_DENY) {
        intake->refusal = string_format("%s was denied: %s", tool->name, intake->asks_because);
        intake->refused_as = CALL_DENIED;
    } else {
        intake->digest = digest_call(tool->name, args);
    }
}

struct intake intake_of(const struct gate_settings *settings, const char *name, json_t *args)
{
    struct intake intake = {.name = string_copy(name)};
    if (!gate_settings_callback(settings, CALLBACK_RELAY))
        judge(&intake, settings, args);
    spell(&intake, settings, args);
    return intake;
}

void intake_free(struct intake *intake)
{
    free(intake->name);
    spelling_free(&intake->args);
    strings_free(&intake->secrets);
    free(intake->refusal);
    free(intake->asks_because);
    *intake = (struct intake){0};
}
