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

static json_t *recorded_args(const struct call *call)
{
    if (call->args.abridged)
        return json_incref(call->args.abridged);
    struct span text = call_args_shown(&call->args);
    scoped_json args = value_try_parse(text);
    if (call->gate->recorded_argument_bytes + text.length > RUN_ARGS_MAX)
        return abridge(text, args);
    call->gate->recorded_argument_bytes += text.length;
    return json_incref(args);
}

/* Puts the call's number and tool before `fields`, of which it takes ownership. */
static json_t *about_call(const struct call *call, bool with_args, json_t *fields)
{
    const char *tool = call->gate->findings.call_list.entries[call->entry].tool;
    json_t *args = with_args && call->args.text.length ? recorded_args(call) : NULL;
    json_t *record =
        json_pack("{sI ss so*}", "call", (json_int_t)call->entry + 1, "tool", tool, "args", args);
    json_object_update_new(record, fields);
    return record;
}

static json_t *message_of(const struct gate *gate, struct span message)
{
    return message.length ? redact_text(&gate->redactor, message, MESSAGE_MAX) : NULL;
}

json_t *audit_events_code(const struct gate *gate)
{
    return redact_text(&gate->redactor, gate->info.code, CODE_MAX);
}

json_t *audit_events_argv(const struct gate *gate)
{
    const struct strings *argv = gate->info.argv;
    json_t *words = value_from_names(argv);
    for (size_t i = 0; gate->redactor.secrets.count && i < argv->count; i++) {
        struct span word = span_of(argv->items[i]);
        json_array_set_new(words, i, redact_text(&gate->redactor, word, word.length));
    }
    return words;
}

/* The program's text may contain a secret that it later passes to a tool. So if any arguments are
 * to be redacted, its text and its command line go in the last record, when the secrets are
 * known. */
static bool holds_code_back(const struct gate *gate)
{
    return gate->redactor.globs->count > 0;
}

bool audit_events_start(const struct gate *gate, struct audit_wait *wait)
{
    if (!gate->log)
        return false;
    json_t *code = holds_code_back(gate) ? NULL : audit_events_code(gate);
    json_t *argv = holds_code_back(gate) ? NULL : audit_events_argv(gate);
    json_t *fields =
        json_pack("{ss? so* so so* sO ss*}", "language", gate->info.language, "code", code,
                  "code_sha256", sha256_of(gate->info.code), "argv", argv, "layers", gate->layers,
                  "resumes", gate->resumed.text[0] ? gate->resumed.text : NULL);
    return audit_log_add(gate->log, "start", fields, false, wait);
}

void audit_events_health(const struct call *call, enum loop_signal kind)
{
    const char *action = loop_action_names[call->gate->settings->loop_actions[kind]];
    json_t *fields = json_pack("{ss ss}", "symptom", loop_signal_names[kind], "action", action);
    audit_log_add(call->gate->log, "health", about_call(call, false, fields), false, NULL);
}

void audit_events_decision(const struct call *call, const struct decision *decision)
{
    static const char *const verdicts[] = {"approved", "denied", "expired", "failed", "not_asked"};
    if (!call->gate->log)
        return;
    const char *request = call->approval.id.text; /* empty if nobody was asked */
    scoped_string reason = decision->reason ? value_key_to_name(decision->reason) : NULL;
    json_t *fields =
        json_pack("{ss? ss ss? so? sb sb}", "request", request[0] ? request : NULL, "decision",
                  verdicts[decision->verdict], "reviewer", decision->reviewer, "reason",
                  message_of(call->gate, span_of(reason ? reason : "")), "edited",
                  decision->args != NULL, "remember", decision->remember);
    audit_log_add(call->gate->log, "decision", about_call(call, true, fields), false, NULL);
}

bool audit_events_call(const struct call *call, struct audit_wait *wait)
{
    if (!call->gate->log)
        return false;
    json_t *fields = about_call(call, true, json_pack("{sb}", "read_only", call->tool->read_only));
    return audit_log_add(call->gate->log, "call", fields, !call->tool->read_only, wait);
}

bool audit_events_outcome(const struct call *call, enum call_status status, struct span message,
                          struct audit_wait *wait)
{
    if (!call->gate->log)
        return false;
    json_t *fields = json_pack("{ss so*}", "status", call_status_name(status), "message",
                               message_of(call->gate, message));
    return audit_log_add(call->gate->log, "outcome",
                         about_call(call, call->progress < RECORDED, fields), false, wait);
}

bool audit_events_end(const struct gate *gate, struct audit_wait *wait)
{
    if (!gate->log)
        return false;
    json_t *fields = json_pack("{ss si}", "status", gate->status, "exit_code", gate->exit_code);
    if (holds_code_back(gate))
        json_object_update_new(fields, json_pack("{so so}", "code", audit_events_code(gate), "argv",
                                                 audit_events_argv(gate)));
    return audit_log_add(gate->log, "end", fields, true, wait);
}
