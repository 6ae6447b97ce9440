#include "gate/validate.h"

#include "gate/audit_events.h"
#include "gate/replay/identity.h"
#include "json/decimal.h"
#include "json/schema/defaults.h"
#include "json/schema/schema.h"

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
    struct redactor redactor = {.globs = &settings->redact, .secrets = intake->secrets};
    scoped_json shown = redact_args(&redactor, args);
    intake->secrets = redactor.secrets;
    intake->has_placeholder |= redactor.has_met_placeholder;
    value_dump(args, &intake->args.text);
    if (shown != args)
        value_dump(shown, &intake->args.redacted);
    if (settings->audit_path)
        intake->args.abridged = trail_abridge(spelling_shown(&intake->args), shown);
}

/* Any tag, if `kind` is NULL. */
static bool holds_tag(const json_t *value, const char *kind)
{
    const char *key;
    const json_t *part;
    json_object_foreach ((json_t *)value, key, part) {
        if ((strcmp(key, "$cloche") == 0 && (!kind || value_is(part, kind))) ||
            holds_tag(part, kind))
            return true;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (holds_tag(json_array_get(value, i), kind))
            return true;
    }
    return false;
}

static int check(const struct tool *tool, const json_t *args, struct error *err)
{
    if (!json_is_object(args) || json_object_get(args, "$cloche"))
        return fail(err, 0, "expected a map");
    if (tool->takes_plain_json && holds_tag(args, NULL))
        return fail(err, 0, "it takes plain JSON, with no bytes, NaN or infinity");
    if (holds_tag(args, "decimal")) /* only binding makes one */
        return fail(err, 0, "a tagged value is malformed");
    return schema_check(tool->schema, args, err) <= SCHEMA_DOUBTFUL ? -1 : 0;
}

static struct digest add_fingerprints(struct intake *intake, const struct gate_settings *settings,
                                      unsigned kind, json_t *args)
{
    struct digest digest = fingerprint_digest(intake->name, args);
    fingerprints_add(&intake->fingerprints, kind, digest);
    if (settings->redact.count) {
        scoped(redactor_free) struct redactor redactor = {.globs = &settings->redact};
        scoped_json shown = redact_args(&redactor, args);
        fingerprints_add(&intake->fingerprints, kind | FINGERPRINT_REDACTED,
                         fingerprint_digest(intake->name, shown));
    }
    return digest;
}

/* To a repair, an argument whose default is null is the same whether it is spelled out or not. */
static void add_without_nulls(struct intake *intake, const json_t *args)
{
    const json_t *parameters = json_object_get(intake->tool->schema, "properties"), *value;
    scoped_json fewer = NULL;
    const char *name;
    json_object_foreach ((json_t *)args, name, value) {
        if (json_is_null(value) &&
            json_is_null(json_object_get(json_object_get(parameters, name), "default"))) {
            fewer = fewer ?: json_copy((json_t *)args);
            json_object_del(fewer, name);
        }
    }
    if (fewer)
        fingerprints_add(&intake->fingerprints, FINGERPRINT_BOUND,
                         fingerprint_digest(intake->name, fewer));
}

/* `intake->digest` is that of `args`. */
static void judge(struct intake *intake, const struct gate_settings *settings, json_t *args)
{
    const struct tool *tool = intake->tool;
    if (policy_judge(&settings->policy, tool, args, &intake->asks_because) == RULING_DENY) {
        intake->refusal = string_format("%s was denied: %s", tool->name, intake->asks_because);
        intake->refused_as = CALL_DENIED;
        return;
    }
    add_without_nulls(intake, args);
    if (tool->key) {
        intake->subject = identity_key(tool, args);
        fingerprints_add(&intake->fingerprints, FINGERPRINT_KEY, intake->subject);
        return;
    }
    intake->subject = intake->asks_because ? identity_subject(tool, args) : intake->digest;
    if (!tool->read_only)
        identity_add_likeness(tool, args, &intake->fingerprints);
}

static void take_bound(struct intake *intake, const struct gate_settings *settings, json_t *args)
{
    scoped_json with_text = decimal_replace_with_text(args);
    spell(intake, settings, with_text);
    intake->digest = add_fingerprints(intake, settings, FINGERPRINT_BOUND, args);
    judge(intake, settings, args);
}

static bool fill_defaults(const struct tool *tool, json_t *args)
{
    size_t size = json_object_size(args);
    if (tool->defaults)
        json_object_update_missing(args, tool->defaults);
    bool has_changed = tool->has_schema_defaults && defaults_apply(tool->schema, args);
    return has_changed || json_object_size(args) != size;
}

static void bind_here(struct intake *intake, const struct gate_settings *settings, json_t *args)
{
    if (fill_defaults(intake->tool, args)) {
        intake->given = intake->args;
        intake->args = (struct spelling){0};
        take_bound(intake, settings, args);
        return;
    }
    for (size_t i = 0, count = intake->fingerprints.count; i < count; i++) {
        struct fingerprint given = intake->fingerprints.items[i];
        fingerprints_add(&intake->fingerprints, given.form | FINGERPRINT_BOUND, given.digest);
    }
    judge(intake, settings, args);
}

static void refuse_arguments(struct intake *intake, const struct error *why)
{
    intake->refusal = string_format("bad arguments for %s: %s", intake->name, why->message);
}

struct intake intake_of(const struct gate_settings *settings, const char *name, json_t *args)
{
    struct intake intake = {.name = string_copy(name), .refused_as = CALL_INVALID};
    struct error err;
    spell(&intake, settings, args);
    if (gate_settings_callback(settings, CALLBACK_RELAY))
        return intake;
    if (!(intake.tool = toolset_find(&settings->tools, name, &err))) {
        intake.refusal = string_copy(err.message);
        return intake;
    }
    intake.digest = add_fingerprints(&intake, settings, FINGERPRINT_GIVEN, args);
    if (check(intake.tool, args, &err) < 0)
        refuse_arguments(&intake, &err);
    else if (intake.tool->binds)
        intake.needs_binding = true;
    else
        bind_here(&intake, settings, args);
    return intake;
}

struct intake intake_of_bound(const struct gate_settings *settings, const struct tool *tool,
                              struct span bound)
{
    struct intake intake = {
        .name = string_copy(tool->name), .tool = tool, .refused_as = CALL_INVALID};
    struct error err;
    scoped_json args = value_parse(bound, &err);
    if (args && read_type(args, VALUE_OBJECT, &err) == 0)
        take_bound(&intake, settings, args);
    else
        refuse_arguments(&intake, &err);
    return intake;
}

void intake_free(struct intake *intake)
{
    free(intake->name);
    spelling_free(&intake->args);
    spelling_free(&intake->given);
    strings_free(&intake->secrets);
    fingerprints_free(&intake->fingerprints);
    free(intake->refusal);
    free(intake->asks_because);
    *intake = (struct intake){0};
}
