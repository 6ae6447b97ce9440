#include "gate/validate.h"

#include "gate/audit_events.h"
#include "gate/replay/identity.h"
#include "json/decimal.h"
#include "json/schema/defaults.h"
#include "json/schema/schema.h"

#include <stdlib.h>
#include <string.h>

struct span call_args_shown(const struct call_args *args)
{
    return buffer_span(args->redacted.length ? &args->redacted : &args->text);
}

void call_args_free(struct call_args *args)
{
    buffer_free(&args->text);
    buffer_free(&args->redacted);
    json_decref(args->abridged);
    args->abridged = NULL;
}

static void serialise_args(struct validated_call *validated, const struct gate_settings *settings,
                           json_t *args)
{
    struct redactor redactor = {.globs = &settings->redact, .secrets = validated->secrets};
    scoped_json shown = redact_args(&redactor, args);
    validated->secrets = redactor.secrets;
    validated->has_placeholder |= redactor.has_met_placeholder;
    value_dump(args, &validated->args.text);
    if (shown != args)
        value_dump(shown, &validated->args.redacted);
    if (settings->audit_path)
        validated->args.abridged = audit_events_abridge(call_args_shown(&validated->args), shown);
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

static struct digest add_fingerprints(struct validated_call *validated,
                                      const struct gate_settings *settings, unsigned kind,
                                      json_t *args)
{
    struct digest digest = fingerprint_digest(validated->name, args);
    fingerprints_add(&validated->fingerprints, kind, digest);
    if (settings->redact.count) {
        scoped(redactor_free) struct redactor redactor = {.globs = &settings->redact};
        scoped_json shown = redact_args(&redactor, args);
        fingerprints_add(&validated->fingerprints, kind | FINGERPRINT_REDACTED,
                         fingerprint_digest(validated->name, shown));
    }
    return digest;
}

/* To a repair, an argument whose default is null is the same whether it is spelled out or not. */
static void add_without_nulls(struct validated_call *validated, const json_t *args)
{
    const json_t *parameters = json_object_get(validated->tool->schema, "properties"), *value;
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
        fingerprints_add(&validated->fingerprints, FINGERPRINT_BOUND,
                         fingerprint_digest(validated->name, fewer));
}

/* `validated->digest` is that of `args`. */
static void apply_policy(struct validated_call *validated, const struct gate_settings *settings,
                         json_t *args)
{
    const struct tool *tool = validated->tool;
    if (policy_judge(&settings->policy, tool, args, &validated->asks_because) == POLICY_DENY) {
        validated->refusal =
            string_format("%s was denied: %s", tool->name, validated->asks_because);
        validated->refused_as = CALL_DENIED;
        return;
    }
    add_without_nulls(validated, args);
    if (tool->key) {
        validated->subject = identity_key(tool, args);
        fingerprints_add(&validated->fingerprints, FINGERPRINT_KEY, validated->subject);
        return;
    }
    validated->subject = validated->asks_because ? identity_subject(tool, args) : validated->digest;
    if (!tool->read_only)
        identity_add_likeness(tool, args, &validated->fingerprints);
}

static void take_bound(struct validated_call *validated, const struct gate_settings *settings,
                       json_t *args)
{
    scoped_json with_text = decimal_replace_with_text(args);
    serialise_args(validated, settings, with_text);
    validated->digest = add_fingerprints(validated, settings, FINGERPRINT_BOUND, args);
    apply_policy(validated, settings, args);
}

static bool fill_defaults(const struct tool *tool, json_t *args)
{
    size_t size = json_object_size(args);
    if (tool->defaults)
        json_object_update_missing(args, tool->defaults);
    bool has_changed = tool->has_schema_defaults && defaults_apply(tool->schema, args);
    return has_changed || json_object_size(args) != size;
}

static void bind_here(struct validated_call *validated, const struct gate_settings *settings,
                      json_t *args)
{
    if (fill_defaults(validated->tool, args)) {
        validated->given = validated->args;
        validated->args = (struct call_args){0};
        take_bound(validated, settings, args);
        return;
    }
    for (size_t i = 0, count = validated->fingerprints.count; i < count; i++) {
        struct fingerprint given = validated->fingerprints.items[i];
        fingerprints_add(&validated->fingerprints, given.form | FINGERPRINT_BOUND, given.digest);
    }
    apply_policy(validated, settings, args);
}

static void refuse_arguments(struct validated_call *validated, const struct error *why)
{
    validated->refusal = string_format("bad arguments for %s: %s", validated->name, why->message);
}

struct validated_call validate_call(const struct gate_settings *settings, const char *name,
                                    json_t *args)
{
    struct validated_call validated = {.name = string_copy(name), .refused_as = CALL_INVALID};
    struct error err;
    serialise_args(&validated, settings, args);
    if (gate_settings_callback(settings, CALLBACK_RELAY))
        return validated;
    if (!(validated.tool = toolset_find(&settings->tools, name, &err))) {
        validated.refusal = string_copy(err.message);
        return validated;
    }
    validated.digest = add_fingerprints(&validated, settings, FINGERPRINT_GIVEN, args);
    if (check(validated.tool, args, &err) < 0)
        refuse_arguments(&validated, &err);
    else if (validated.tool->binds)
        validated.needs_binding = true;
    else
        bind_here(&validated, settings, args);
    return validated;
}

struct validated_call validate_bound_call(const struct gate_settings *settings,
                                          const struct tool *tool, struct span bound)
{
    struct validated_call validated = {
        .name = string_copy(tool->name), .tool = tool, .refused_as = CALL_INVALID};
    struct error err;
    scoped_json args = value_parse(bound, &err);
    if (args && read_type(args, VALUE_OBJECT, &err) == 0)
        take_bound(&validated, settings, args);
    else
        refuse_arguments(&validated, &err);
    return validated;
}

void validated_call_free(struct validated_call *validated)
{
    free(validated->name);
    call_args_free(&validated->args);
    call_args_free(&validated->given);
    strings_free(&validated->secrets);
    fingerprints_free(&validated->fingerprints);
    free(validated->refusal);
    free(validated->asks_because);
    *validated = (struct validated_call){0};
}
