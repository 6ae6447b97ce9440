/* What a call must pass before it runs. The table at the end gives the order. */
#include "gate/call.h"

#include "gate/audit_events.h"

static void on_before_hook(struct invocation *invocation, enum tool_outcome outcome,
                           struct span answer)
{
    struct call *call = invocation->owner;
    struct error err;
    scoped_json args = outcome == TOOL_RETURNED ? value_parse(answer, &err) : NULL;
    if (!args) {
        scoped_buffer why = {0};
        gate_add_error_text(call->gate, outcome == TOOL_RETURNED ? span_of(err.message) : answer,
                            &why);
        call_reject(call, CALL_DENIED, "%s was stopped by before_call: %s", call->tool->name,
                    buffer_data(&why));
        return;
    }
    call_change_args(call, args, false);
}

static bool run_before_hook(struct call *call)
{
    if (call->ran_before_hook)
        return true;
    call->ran_before_hook = true;
    return !call_start_hook(call, CALLBACK_BEFORE_CALL, (struct span){0}, on_before_hook);
}

static bool check_health(struct call *call)
{
    struct gate *gate = call->gate;
    if (call->ran_health_check)
        return true;
    call->ran_health_check = true;
    for (enum loop_signal kind = 0; kind < LOOP_SIGNAL_COUNT && !gate->is_halted; kind++) {
        enum loop_action action = gate->settings->loop_actions[kind];
        if (!loop_detector_shows(&gate->loop_detector, kind, &call->observation))
            continue;
        scoped_string finding =
            string_format("%s %s", call->tool->name, loop_signal_descriptions[kind]);
        if (!gate->has_noted[kind] || action != LOOP_ACTION_LOG)
            audit_events_health(call, kind);
        if (!gate->has_noted[kind])
            strings_add_format(&gate->findings.notes, "The tool %s.", finding);
        gate->has_noted[kind] = true;
        call->seems_unhealthy |= action == LOOP_ACTION_ASK;
        if (action == LOOP_ACTION_ASK)
            string_replace(&call->forced_ask_reason, string_copy(finding));
        gate->is_halted = action == LOOP_ACTION_STOP;
        if (gate->is_halted)
            gate->client->unhealthy(gate->owner);
    }
    return true;
}

static void on_charged(void *owner, enum charge_outcome outcome, const struct error *why)
{
    struct call *call = owner;
    if (outcome == CHARGE_RESERVED) {
        call_proceed(call);
    } else if (outcome == CHARGE_FAILED) {
        if (!call->gate->has_noted_state)
            strings_add_format(&call->gate->findings.notes, "Calls were refused: %s.",
                               why->message);
        call->gate->has_noted_state = true;
        call_reject(call, CALL_REFUSED, "%s was refused: the day's budget cannot be checked",
                    call->tool->name);
    } else {
        scoped_string what = string_format("A call to %s", call->tool->name);
        gate_note_over_budget(call->gate, what, why);
        call_end(call, CALL_REFUSED,
                 (struct reply){"BudgetExceeded", .body = span_of(why->message)});
    }
}

static bool reserve_budget(struct call *call)
{
    const struct tool *tool = call->tool;
    if (call->charge.state == CHARGE_HELD)
        return true;
    call->charge = (struct charge){
        .spending.amounts = {[METRIC_CALLS] = 1,
                             [METRIC_COST] = tool->cost,
                             [METRIC_IRREVERSIBLE] = tool->irreversible},
        .spending.tool = tool->name,
        .done = on_charged,
        .owner = call,
    };
    budget_reserve(call->gate->budget, &call->charge);
    return false;
}

static void on_call_recorded(void *owner, const struct error *failure)
{
    struct call *call = owner;
    if (failure)
        call_reject(call, CALL_REFUSED, "%s was refused: the audit log cannot be written",
                    call->tool->name);
    else
        call_proceed(call);
}

static bool record_call(struct call *call)
{
    call->progress = RECORDED;
    call->record = (struct audit_wait){.done = on_call_recorded, .owner = call};
    return !audit_events_call(call, &call->record);
}

void call_proceed(struct call *call)
{
    /* The tool is known, and the bound arguments have passed its schema and the policy. A change to
     * them starts this over, and then a step that runs only once passes the call straight on. */
    static bool (*const steps[])(struct call * call) = {
        replay_match,       run_before_hook, replay_check_ambiguous, check_health, reserve_budget,
        call_seek_approval, record_call,     call_dispatch,
    };
    /* A halted gate is about to close, and will then abort the call. */
    while (!call->gate->is_halted && steps[call->step++](call))
        ;
}
