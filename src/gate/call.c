#include "gate/call.h"

#include "gate/approval/edit.h"
#include "gate/audit_events.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MESSAGE_MAX (4 * KIB)

void reply_add_first_line(struct reply reply, struct buffer *out)
{
    buffer_add_text(out, reply.exception ?: reply.edit.length ? "ok " : "ok");
    buffer_add(out, reply.edit);
}

void call_take_args(struct call *call, struct validated_call *validated)
{
    redactor_learn(&call->gate->redactor, &validated->secrets);
    call_args_free(&call->args);
    call->args = validated->args;
    validated->args = (struct call_args){0};
    call_list_set_args(&call->gate->findings.call_list, call->entry, call_args_shown(&call->args));
}

void gate_call(struct gate *gate, struct validated_call *validated, reply_callback *reply,
               void *owner)
{
    struct error err;
    if (call_list_add(&gate->findings.call_list, validated->name, &err) < 0) {
        reply(owner, (struct reply){"ToolError", .body = span_of(err.message)});
        return;
    }
    struct call *call = memory_new(sizeof *call);
    call->gate = gate;
    call->entry = gate->findings.call_list.count - 1;
    call->reply = reply;
    call->owner = owner;
    TAILQ_INSERT_TAIL(&gate->calls, call, link);
    call->tool = validated->tool;
    struct span sent =
        call_args_shown(validated->given.text.length ? &validated->given : &validated->args);
    if (sent.length <= CALL_LIST_ARGS_MAX)
        buffer_add(&call->sent, sent);
    if (remote_gate_is_set(gate)) {
        call_take_args(call, validated);
        remote_gate_call(call, validated->name);
    } else {
        call_bind(call, validated);
    }
}

static void call_free(struct call *call)
{
    struct gate *gate = call->gate;
    TAILQ_REMOVE(&gate->calls, call, link);
    if (gate->awaits_tools && TAILQ_EMPTY(&gate->calls))
        gate->client->idle(gate->owner);
    call_drop_binding(call);
    timer_free(call->wait_timer);
    call_args_free(&call->args);
    buffer_free(&call->given);
    buffer_free(&call->sent);
    buffer_free(&call->before_hook);
    fingerprints_free(&call->fingerprints);
    call_change_free(&call->change);
    json_decref(call->edit);
    buffer_free(&call->answer);
    buffer_free(&call->edit_notice);
    free(call->asks_because);
    free(call->forced_ask_reason);
    free(call);
}

/* Tells the program and the user of an edit, so that no answer claims that the original call was
 * made. */
static void report_edit(struct call *call, enum call_status status)
{
    struct gate *gate = call->gate;
    scoped_buffer text = {0};
    value_dump(call->edit, &text);
    call_list_set_edit(&gate->findings.call_list, call->entry, buffer_span(&text));
    scoped_json notice = json_pack("{ss sO}", "tool", call->tool->name, "edited", call->edit);
    value_dump(notice, &call->edit_notice);
    scoped_buffer changes = {0};
    edit_add_text(call->edit, &changes);
    if (!call_status_is_not_done(status))
        gate_note_call(gate, string_format("A reviewer changed a call to %s: %s", call->tool->name,
                                           buffer_data(&changes)));
}

/* Returns whether `wait` will be told. */
static bool record_outcome(struct call *call, enum call_status status, struct span message,
                           struct audit_wait *wait)
{
    struct gate *gate = call->gate;
    bool waits = audit_events_outcome(call, status, message, wait);
    bool is_old_trouble = call->match.kind == MATCH_SAME && call->progress < RUNNING;
    gate->findings.call_list.has_trouble |=
        status != CALL_DONE && status != CALL_REPLAYED && !is_old_trouble;
    if (status == CALL_UNKNOWN && call->effect)
        gate_note_call(
            gate, string_format("A call to %s may or may not have taken effect", call->tool->name));
    call->progress = ENDED;
    replay_release(call);
    gate->findings.call_list.entries[call->entry].status = status;
    if (call_status_is_not_done(status))
        call_list_set_sent(&gate->findings.call_list, call->entry, buffer_span(&call->sent));
    if (call->edit)
        report_edit(call, status);
    budget_release(gate->budget, &call->charge);
    return waits;
}

static void on_outcome_recorded(void *owner, const struct error *failure)
{
    struct call *call = owner;
    call->reply(call->owner, (struct reply){call->exception, buffer_span(&call->answer),
                                            buffer_span(&call->edit_notice)});
    call_free(call);
}

/* The reply to a call that did not run waits for its audit record. Nothing else has made that call
 * wait for the log, and a program could otherwise queue records faster than they are written. */
bool call_end(struct call *call, enum call_status status, struct reply reply)
{
    call->record = (struct audit_wait){.done = on_outcome_recorded, .owner = call};
    buffer_add(&call->edit_notice, reply.edit);
    bool waits = record_outcome(call, status, reply.exception ? reply.body : (struct span){0},
                                call->progress == NOT_RUN ? &call->record : NULL);
    call->gate->matcher.failures += reply.exception != NULL;
    if (reply.exception)
        buffer_free(&call->edit_notice);
    if (waits) {
        call->exception = reply.exception;
        buffer_add(&call->answer, reply.body);
    } else {
        reply.edit = buffer_span(&call->edit_notice);
        call->reply(call->owner, reply);
        call_free(call);
    }
    return false;
}

bool call_reject(struct call *call, enum call_status status, const char *format, ...)
{
    char message[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    const char *exception = status == CALL_DENIED    ? "ToolDenied"
                            : status == CALL_EXPIRED ? "ApprovalExpired"
                                                     : "ToolError";
    return call_end(call, status, (struct reply){exception, .body = span_of(message)});
}

void call_abort(struct call *call)
{
    struct gate *gate = call->gate;
    invocation_abandon(&call->invocation);
    audit_log_forget(gate->log, &call->record);
    enum call_status status = call->progress == HAS_RUN   ? CALL_DONE
                              : call->progress == RUNNING ? CALL_UNKNOWN
                                                          : CALL_REFUSED;
    if (approvals_withdraw(call))
        status = CALL_EXPIRED;
    if (call->progress != ENDED)
        record_outcome(call, status, span_of("the run ended first"), NULL);
    call_free(call);
}
