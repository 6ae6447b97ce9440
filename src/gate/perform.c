/* Runs a call's tool and hooks, and keeps in the journal what came of it. */
#include "gate/call.h"

bool call_start_hook(struct call *call, enum callback which, struct span result,
                     void (*done)(struct invocation *, enum tool_outcome, struct span))
{
    struct gate *gate = call->gate;
    const struct tool *hook = gate_settings_callback(gate->settings, which);
    if (!hook)
        return false;
    scoped_json about = json_pack("{ss ss sO}", "run", gate->subject.run, "tool", call->tool->name,
                                  "labels", gate->subject.labels);
    scoped_buffer text = {0};
    buffer_add_text(&text, "{\"about\":");
    value_dump(about, &text);
    buffer_add_text(&text, ",\"args\":");
    buffer_add(&text, buffer_span(&call->args.text));
    buffer_add_text(&text, ",\"result\":");
    buffer_add(&text, result.length ? result : span_of("null"));
    buffer_add_byte(&text, '}');
    call->invocation = (struct invocation){.tool = hook, .done = done, .owner = call};
    invocation_start(&call->invocation, gate->loop, buffer_span(&text));
    return true;
}

static void settle_effect(struct call *call, enum effect_state state, struct span answer)
{
    if (call->effect)
        journal_settle(call->gate->journal, call->effect, state, answer);
}

static void deliver(struct call *call, bool has_result, struct span answer)
{
    settle_effect(call, has_result ? EFFECT_DONE : EFFECT_DONE_WITHOUT_RESULT, answer);
    call_end(call, CALL_DONE, (struct reply){has_result ? NULL : "ToolError", answer});
}

/* The hook's complaint may quote the very result that it was to hide, so it is not passed on. */
static void on_after_hook(struct invocation *invocation, enum tool_outcome outcome,
                          struct span answer)
{
    bool has_result = outcome == TOOL_RETURNED;
    deliver(invocation->owner, has_result,
            has_result ? answer
                       : span_of("the tool ran, but after_call failed, so its result is withheld"));
}

static void on_tool_done(struct invocation *invocation, enum tool_outcome outcome,
                         struct span answer)
{
    struct call *call = invocation->owner;
    struct gate *gate = call->gate;
    health_end(&gate->health, call->observation, outcome != TOOL_RETURNED, answer,
               uv_now(gate->loop) - call->started_ms);
    if (outcome == TOOL_RETURNED || outcome == TOOL_UNSENDABLE) {
        call->progress = HAS_RUN;
        settle_effect(
            call, EFFECT_DONE_WITHOUT_RESULT,
            span_of("an earlier attempt made this call, and ended before its result came"));
        if (outcome != TOOL_RETURNED ||
            !call_start_hook(call, CALLBACK_AFTER_CALL, answer, on_after_hook))
            deliver(call, outcome == TOOL_RETURNED, answer);
    } else if (outcome == TOOL_RAISED || outcome == TOOL_NOT_DONE || outcome == TOOL_REJECTED) {
        /* If this was a repeat, the earlier attempt is as much in question as it was. */
        if (call->is_repeat)
            journal_unclaim(gate->journal, call->effect);
        else
            settle_effect(call, EFFECT_NONE, answer);
        call_end(call, outcome == TOOL_REJECTED ? CALL_INVALID : CALL_FAILED,
                 (struct reply){"ToolError", answer});
    } else {
        scoped_string cause = span_copy(answer);
        call_turn_down(call, CALL_UNKNOWN, "%s; it may still take effect", cause);
    }
}

bool call_perform(struct call *call)
{
    struct gate *gate = call->gate;
    call->progress = RUNNING;
    call->started_ms = uv_now(gate->loop);
    call->is_repeat = call->effect != NULL;
    if (!call->tool->read_only && !call->effect)
        call->effect = journal_begin(gate->journal, call->observation.call);
    call->invocation = (struct invocation){.tool = call->tool, .done = on_tool_done, .owner = call};
    invocation_start(&call->invocation, gate->loop, buffer_span(&call->args.text));
    budget_keep(gate->budget, &call->charge);
    return false;
}
