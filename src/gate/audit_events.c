#include "gate/audit_events.h"

#include <sodium.h>

/* A program must not be able to fill the host's disk through the log. */
#define CODE_MAX MIB
#define MESSAGE_MAX (2 * KIB)
#define CALL_ARGS_MAX MIB
#define RUN_ARGS_MAX (256 * MIB)
#define SHORT_VALUE_MAX 256
#define ABRIDGED_KEYS_MAX 32

static json_t *sha256_of(struct span bytes)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof hash + 1];
    crypto_hash_sha256(hash, (const unsigned char *)bytes.data, bytes.length);
    return json_string(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

static json_t *omitted(struct span json)
{
    return json_pack("{ss sI so}", "$cloche", "omitted", "bytes", (json_int_t)json.length, "sha256",
                     sha256_of(json));
}

/* Keeps the short arguments, so that padding one cannot hide the others. */
static json_t *abridge(struct span text, json_t *args)
{
    if (json_object_size(args) > ABRIDGED_KEYS_MAX)
        return omitted(text);
    scoped_json abridged = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (args, key, value) {
        scoped_buffer part = {0};
        value_dump(value, &part);
        if (span_of(key).length > SHORT_VALUE_MAX)
            return omitted(text);
        json_object_set_new(abridged, key,
                            part.length <= SHORT_VALUE_MAX ? json_incref(value)
                                                           : omitted(buffer_span(&part)));
    }
    return json_incref(abridged);
}

json_t *audit_events_abridge(struct span text, json_t *args)
{
    return text.length > CALL_ARGS_MAX ? abridge(text, args) : NULL;
}

static json_t *recorded_args(struct audit_events *audit, struct call_facts call)
{
    if (call.abridged)
        return json_incref(call.abridged);
    struct span text = call.args;
    scoped_json args = value_try_parse(text);
    if (audit->argument_bytes + text.length > RUN_ARGS_MAX)
        return abridge(text, args);
    audit->argument_bytes += text.length;
    return json_incref(args);
}

/* Takes ownership of `fields`. */
static bool add(struct audit_events *audit, const char *event, json_t *fields, bool durably,
                struct audit_wait *wait)
{
    json_t *record = json_pack("{ss sO}", "run", audit->info->run, "labels", audit->info->labels);
    json_object_update_new(record, fields);
    audit_log_add(audit->log, event, record, durably, wait);
    return true;
}

static json_t *call_fields(struct audit_events *audit, struct call_facts call)
{
    return json_pack("{sI ss so*}", "call", (json_int_t)call.number, "tool", call.tool, "args",
                     call.args.length ? recorded_args(audit, call) : NULL);
}

static json_t *message_of(const struct audit_events *audit, struct span message)
{
    return message.length ? redact_text(audit->redactor, message, MESSAGE_MAX) : NULL;
}

json_t *audit_events_code(const struct audit_events *audit)
{
    return redact_text(audit->redactor, audit->info->code, CODE_MAX);
}

json_t *audit_events_argv(const struct audit_events *audit)
{
    const struct strings *argv = audit->info->argv;
    json_t *words = value_from_names(argv);
    for (size_t i = 0; audit->redactor->secrets.count && i < argv->count; i++) {
        struct span word = span_of(argv->items[i]);
        json_array_set_new(words, i, redact_text(audit->redactor, word, word.length));
    }
    return words;
}

/* The program's text may contain a secret that it later passes to a tool. So if any arguments are
 * to be redacted, its text and its command line go in the last record, when the secrets are
 * known. */
static bool holds_code_back(const struct audit_events *audit)
{
    return audit->redactor->globs->count > 0;
}

bool audit_events_start(struct audit_events *audit, json_t *layers, const char *resumed,
                        struct audit_wait *wait)
{
    if (!audit->log)
        return false;
    const struct run_info *info = audit->info;
    json_t *argv = holds_code_back(audit) ? NULL : audit_events_argv(audit);
    json_t *fields = json_pack("{ss? so* so so* sO ss*}", "language", info->language, "code",
                               holds_code_back(audit) ? NULL : audit_events_code(audit),
                               "code_sha256", sha256_of(info->code), "argv", argv, "layers", layers,
                               "resumes", resumed[0] ? resumed : NULL);
    return add(audit, "start", fields, false, wait);
}

void audit_events_health(struct audit_events *audit, struct call_facts call,
                         const char *loop_signal, const char *action)
{
    if (audit->log)
        add(audit, "health",
            json_pack("{sI ss ss ss}", "call", (json_int_t)call.number, "tool", call.tool,
                      "symptom", loop_signal, "action", action),
            false, NULL);
}

void audit_events_decision(struct audit_events *audit, struct call_facts call, const char *request,
                           const struct decision *decision)
{
    static const char *const verdicts[] = {"approved", "denied", "expired", "failed", "not_asked"};
    if (!audit->log)
        return;
    scoped_string reason = decision->reason ? value_key_to_name(decision->reason) : NULL;
    json_t *fields = call_fields(audit, call);
    json_object_update_new(
        fields, json_pack("{ss? ss ss? so? sb sb}", "request", request[0] ? request : NULL,
                          "decision", verdicts[decision->verdict], "reviewer", decision->reviewer,
                          "reason", message_of(audit, span_of(reason ? reason : "")), "edited",
                          decision->args != NULL, "remember", decision->remember));
    add(audit, "decision", fields, false, NULL);
}

bool audit_events_call(struct audit_events *audit, struct call_facts call, bool has_effects,
                       struct audit_wait *wait)
{
    if (!audit->log)
        return false;
    json_t *fields = call_fields(audit, call);
    json_object_set_new(fields, "read_only", json_boolean(!has_effects));
    return add(audit, "call", fields, has_effects, wait);
}

bool audit_events_outcome(struct audit_events *audit, struct call_facts call,
                          enum call_status status, struct span message, struct audit_wait *wait)
{
    if (!audit->log)
        return false;
    json_t *fields = call_fields(audit, call);
    json_object_update_new(fields, json_pack("{ss so*}", "status", call_status_name(status),
                                             "message", message_of(audit, message)));
    return add(audit, "outcome", fields, false, wait);
}

bool audit_events_end(struct audit_events *audit, const char *status, int exit_code,
                      struct audit_wait *wait)
{
    if (!audit->log)
        return false;
    json_t *fields = json_pack("{ss si}", "status", status, "exit_code", exit_code);
    if (holds_code_back(audit))
        json_object_update_new(fields, json_pack("{so so}", "code", audit_events_code(audit),
                                                 "argv", audit_events_argv(audit)));
    return add(audit, "end", fields, true, wait);
}
