/* What a call must pass before it runs. The table at the end gives the order. */
#include "gate/call.h"

#include "gate/relay.h"

/* A step returns true to go on. Else it has ended the call, or will call `proceed` later, and the
 * call may be gone already. */
static void proceed(struct call *call);

static bool admit(struct call *call, const struct intake *intake)
{
    if (intake->refusal)
        return call_turn_down(call, intake->refused_as, "%s", intake->refusal);
    string_replace(&call->asks_because,
                   intake->asks_because ? string_copy(intake->asks_because) : NULL);
    return true;
}

/* Arguments that replace the program's must pass the schema and the policy too. */
static bool admit_instead(struct call *call, json_t *args)
{
    scoped_intake intake = intake_of(call->gate->settings, call->tool->name, args);
    call_take_args(call, &intake);
    return admit(call, &intake);
}

static bool replay(struct call *call)
{
    if (!call->tool->read_only)
        call->effect = journal_claim(call->gate->journal, call->observation.call);
    const struct effect *effect = call->effect;
    if (!effect || effect->state == EFFECT_UNKNOWN)
        return true;
    return call_end(call, CALL_REPLAYED,
                    (struct reply){effect->state == EFFECT_DONE ? NULL : "ToolError",
                                   buffer_span(&effect->answer)});
}

static void on_before_hook(struct invocation *invocation, enum tool_outcome outcome,
                           struct span answer)
{
    struct call *call = invocation->owner;
    struct error err;
    scoped_json args = outcome == TOOL_RETURNED ? value_parse(answer, &err) : NULL;
    if (!args) {
        scoped_string why = span_copy(outcome == TOOL_RETURNED ? span_of(err.message) : answer);
        call_turn_down(call, CALL_DENIED, "%s was stopped by before_call: %s", call->tool->name,
                       why);
        return;
    }
    if (admit_instead(call, args))
        proceed(call);
}

static bool run_before_hook(struct call *call)
{
    return !call_start_hook(call, CALLBACK_BEFORE_CALL, (struct span){0}, on_before_hook);
}

/* For a reason that no rule, and no standing approval, takes away. */
static void insist_on_asking(struct call *call, char *because)
{
    string_replace(&call->asks_because, because);
    call->petition.is_exceptional = true;
}

static bool check_health(struct call *call)
{
    struct gate *gate = call->gate;
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT && !gate->is_halted; symptom++) {
        enum treatment treatment = gate->settings->treatments[symptom];
        if (!health_shows(&gate->health, symptom, &call->observation))
            continue;
        scoped_string finding =
            string_format("%s %s", call->tool->name, symptom_description(symptom));
        if (!gate->has_noted[symptom] || treatment != TREATMENT_LOG)
            trail_health(&gate->trail, call_facts_of(call), symptom_name(symptom),
                         treatment_name(treatment));
        if (!gate->has_noted[symptom])
            strings_add(&gate->findings.notes, string_format("The tool %s.", finding));
        gate->has_noted[symptom] = true;
        if (treatment == TREATMENT_ASK)
            insist_on_asking(call, string_copy(finding));
        gate->is_halted = treatment == TREATMENT_STOP;
        if (gate->is_halted)
            gate->client->unhealthy(gate->owner);
    }
    return true;
}

static void on_charged(void *owner, enum charge_outcome outcome, const struct error *why)
{
    struct call *call = owner;
    if (outcome == CHARGE_RESERVED) {
        proceed(call);
    } else if (outcome == CHARGE_FAILED) {
        if (!call->gate->has_noted_state)
            strings_add(&call->gate->findings.notes,
                        string_format("Calls were refused: %s.", why->message));
        call->gate->has_noted_state = true;
        call_turn_down(call, CALL_REFUSED, "%s was refused: the day's budget cannot be checked",
                       call->tool->name);
    } else {
        scoped_string what = string_format("A call to %s", call->tool->name);
        gate_note_over_budget(call->gate, what, why);
        call_end(call, CALL_REFUSED, (struct reply){"BudgetExceeded", span_of(why->message)});
    }
}

static bool reserve_budget(struct call *call)
{
    const struct tool *tool = call->tool;
    call->charge = (struct charge){
        .spending.amounts = {[MEASURE_CALLS] = 1,
                             [MEASURE_COST] = tool->cost,
                             [MEASURE_IRREVERSIBLE] = tool->irreversible},
        .spending.tool = tool->name,
        .done = on_charged,
        .owner = call,
    };
    budget_reserve(call->gate->budget, &call->charge);
    return false;
}

static json_t *describe_for_reviewer(void *owner)
{
    const struct call *call = owner;
    const struct gate *gate = call->gate;
    struct error unused;
    return json_pack("{so ss ss so sO}", "args", value_parse(spelling_shown(&call->args), &unused),
                     "reason", call->asks_because, "run", gate->subject.run, "code",
                     trail_code(&gate->trail), "labels", gate->subject.labels);
}

static bool accept_edit(struct call *call, json_t *edited)
{
    struct error unused;
    scoped_json original = value_parse(buffer_span(&call->args.text), &unused);
    redact_restore(&call->gate->redactor, edited, original);
    return admit_instead(call, edited);
}

static void on_decided(void *owner, const struct decision *decision)
{
    struct call *call = owner;
    trail_decision(&call->gate->trail, call_facts_of(call), call->petition.id.text, decision);
    if (decision->verdict != DECISION_APPROVED) {
        call_turn_down(call, decision->verdict == DECISION_EXPIRED ? CALL_EXPIRED : CALL_DENIED,
                       "%s needs approval, because %s, and it was %s%s%s", call->tool->name,
                       call->asks_because,
                       decision->verdict == DECISION_EXPIRED ? "not given" : "denied",
                       decision->reason ? ": " : "", decision->reason ? decision->reason : "");
        return;
    }
    if (call->petition.is_exceptional)
        health_forget(&call->gate->health);
    if (!decision->args || accept_edit(call, decision->args))
        proceed(call);
}

static bool seek_approval(struct call *call)
{
    if (call->effect)
        insist_on_asking(call, string_copy("an earlier attempt made this very call, and whether "
                                           "it took effect is unknown"));
    if (!call->asks_because)
        return true;
    call->petition.tool = call->tool;
    call->petition.describe = describe_for_reviewer;
    call->petition.decided = on_decided;
    call->petition.owner = call;
    approvals_ask(&call->gate->approvals, &call->petition);
    return false;
}

static void on_call_recorded(void *owner, const struct error *failure)
{
    struct call *call = owner;
    if (failure)
        call_turn_down(call, CALL_REFUSED, "%s was refused: the audit log cannot be written",
                       call->tool->name);
    else
        proceed(call);
}

static bool record_call(struct call *call)
{
    call->progress = RECORDED;
    call->record = (struct audit_wait){.done = on_call_recorded, .owner = call};
    return !trail_call(&call->gate->trail, call_facts_of(call), !call->tool->read_only,
                       &call->record);
}

void gate_call(struct gate *gate, struct intake *intake, reply_callback *reply, void *owner)
{
    struct call *call = call_new(gate, intake, reply, owner);
    if (call && relay_is_set(gate)) {
        relay_call(call, intake->name);
    } else if (call && admit(call, intake)) {
        call->observation = health_begin(&gate->health, call->tool, intake->digest);
        proceed(call);
    }
}

static void proceed(struct call *call)
{
    /* The tool is known, and the arguments have passed its schema and the policy. Then: */
    static bool (*const steps[])(struct call * call) = {
        replay,        run_before_hook, check_health, reserve_budget,
        seek_approval, record_call,     call_perform,
    };
    /* A halted gate is about to close, and will then cut the call short. */
    while (!call->gate->is_halted && steps[call->step++](call))
        ;
}
