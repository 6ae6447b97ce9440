/* One call's way through the gate. The table at the end gives the order. */
#include "gate/state.h"

#include "json/schema.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MESSAGE_MAX (4 * KIB)

struct call {
    TAILQ_ENTRY(call) siblings;
    struct gate *gate;
    size_t entry; /* in the ledger */
    size_t step;
    const struct tool *tool;
    /* Text, since a tree can take seventy times the memory, and a call can wait for long. */
    struct buffer args, redacted_args;
    char *asks_because; /* NULL unless it needs approval */
    struct observation observation;
    struct effect *effect;
    bool is_repeat; /* of an earlier attempt's call, whose outcome is unknown */
    struct charge charge;
    struct petition petition;
    struct audit_wait record;
    struct invocation invocation;
    enum {
        NOT_RUN,
        RECORDED,
        RUNNING,
        HAS_RUN,
        ENDED
    } progress;
    uint64_t started_ms;
    const char *exception; /* with `answer`, the reply that waits for its record */
    struct buffer answer;
    reply_callback *reply;
    void *owner;
};

/* A step returns true to go on. Else it has ended the call, or will call `proceed` later, and the
 * call may be gone already. */
static void proceed(struct call *call);

static struct span shown_args(const struct call *call)
{
    return buffer_span(call->redacted_args.length ? &call->redacted_args : &call->args);
}

static struct call_facts facts_of(const struct call *call)
{
    const char *tool = call->gate->findings.ledger.entries[call->entry].tool;
    return (struct call_facts){call->entry + 1, tool, shown_args(call)};
}

/* The tool gets the arguments as they were checked, and not as they were spelled. */
static void set_args(struct call *call, json_t *args)
{
    scoped_json shown = redact_args(&call->gate->redactor, args);
    buffer_free(&call->args);
    buffer_free(&call->redacted_args);
    value_dump(args, &call->args);
    if (shown != args)
        value_dump(shown, &call->redacted_args);
    ledger_set_args(&call->gate->findings.ledger, call->entry, shown_args(call));
}

static void call_free(struct call *call)
{
    TAILQ_REMOVE(&call->gate->calls, call, siblings);
    buffer_free(&call->args);
    buffer_free(&call->redacted_args);
    buffer_free(&call->answer);
    free(call->asks_because);
    free(call);
}

/* Returns whether `wait` will be told. */
static bool record_outcome(struct call *call, enum call_status status, struct span message,
                           struct audit_wait *wait)
{
    struct gate *gate = call->gate;
    struct call_facts facts = facts_of(call);
    if (call->progress >= RECORDED)
        facts.args = (struct span){0};
    /* An effect whose repeat was not allowed is still in question for the next such call. */
    if (call->progress < RUNNING && call->effect && call->effect->state == EFFECT_UNKNOWN)
        journal_unclaim(gate->journal, call->effect);
    call->progress = ENDED;
    gate->findings.ledger.entries[call->entry].status = status;
    bool waits = trail_outcome(&gate->trail, facts, status, message, wait) && wait;
    budget_release(gate->budget, &call->charge);
    return waits;
}

static void on_outcome_recorded(void *owner, const struct error *failure)
{
    struct call *call = owner;
    call->reply(call->owner, (struct reply){call->exception, buffer_span(&call->answer)});
    call_free(call);
}

/* A call that did not run has waited for no record yet, and must not outpace the disk. */
static bool end(struct call *call, enum call_status status, struct reply reply)
{
    call->record = (struct audit_wait){.done = on_outcome_recorded, .owner = call};
    if (record_outcome(call, status, reply.exception ? reply.body : (struct span){0},
                       call->progress == NOT_RUN ? &call->record : NULL)) {
        call->exception = reply.exception;
        buffer_add(&call->answer, reply.body);
    } else {
        call->reply(call->owner, reply);
        call_free(call);
    }
    return false;
}

printf_like(3) static bool turn_down(struct call *call, enum call_status status, const char *format,
                                     ...)
{
    char message[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    const char *exception = status == CALL_DENIED    ? "ToolDenied"
                            : status == CALL_EXPIRED ? "ApprovalExpired"
                                                     : "ToolError";
    return end(call, status, (struct reply){exception, span_of(message)});
}

void call_cut_short(struct call *call)
{
    struct gate *gate = call->gate;
    invocation_abandon(&call->invocation);
    audit_log_forget(gate->trail.log, &call->record);
    enum call_status status = call->progress == HAS_RUN   ? CALL_DONE
                              : call->progress == RUNNING ? CALL_UNKNOWN
                                                          : CALL_REFUSED;
    if (approvals_withdraw(&call->petition))
        status = CALL_EXPIRED;
    if (call->progress != ENDED)
        record_outcome(call, status, span_of("the run ended first"), NULL);
    call_free(call);
}

/* Schema and policy, for the program's arguments and again for any that replace them. */
static bool admit(struct call *call, const json_t *args)
{
    const struct tool *tool = call->tool;
    struct error err;
    if (!json_is_object(args) || json_object_get(args, "$cloche"))
        return turn_down(call, CALL_INVALID, "bad arguments for %s: expected a map", tool->name);
    if (schema_check(tool->schema, args, &err) <= SCHEMA_DOUBTFUL)
        return turn_down(call, CALL_INVALID, "bad arguments for %s: %s", tool->name, err.message);
    string_replace(&call->asks_because, NULL);
    if (policy_judge(&call->gate->settings->policy, tool, args, &call->asks_because) == RULING_DENY)
        return turn_down(call, CALL_DENIED, "%s was denied: %s", tool->name, call->asks_because);
    return true;
}

static bool replay(struct call *call)
{
    if (!call->tool->read_only)
        call->effect = journal_claim(call->gate->journal, call->observation.call);
    const struct effect *effect = call->effect;
    if (!effect || effect->state == EFFECT_UNKNOWN)
        return true;
    return end(call, CALL_REPLAYED,
               (struct reply){effect->state == EFFECT_DONE ? NULL : "ToolError",
                              buffer_span(&effect->answer)});
}

/* `result` is empty before the call. Returns false if there is no such hook. */
static bool start_hook(struct call *call, enum callback which, struct span result,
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
    buffer_add(&text, buffer_span(&call->args));
    buffer_add_text(&text, ",\"result\":");
    buffer_add(&text, result.length ? result : span_of("null"));
    buffer_add_byte(&text, '}');
    call->invocation = (struct invocation){.tool = hook, .done = done, .owner = call};
    invocation_start(&call->invocation, gate->loop, buffer_span(&text));
    return true;
}

static void on_before_hook(struct invocation *invocation, enum tool_outcome outcome,
                           struct span answer)
{
    struct call *call = invocation->owner;
    struct error err;
    scoped_json args = outcome == TOOL_RETURNED ? value_parse(answer, &err) : NULL;
    if (!args) {
        scoped_string why = span_copy(outcome == TOOL_RETURNED ? span_of(err.message) : answer);
        turn_down(call, CALL_DENIED, "%s was stopped by before_call: %s", call->tool->name, why);
        return;
    }
    set_args(call, args);
    if (admit(call, args))
        proceed(call);
}

static bool run_before_hook(struct call *call)
{
    return !start_hook(call, CALLBACK_BEFORE_CALL, (struct span){0}, on_before_hook);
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
            trail_health(&gate->trail, facts_of(call), symptom_name(symptom),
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
        turn_down(call, CALL_REFUSED, "%s was refused: the day's budget cannot be checked",
                  call->tool->name);
    } else {
        scoped_string what = string_format("A call to %s", call->tool->name);
        gate_note_over_budget(call->gate, what, why);
        end(call, CALL_REFUSED, (struct reply){"BudgetExceeded", span_of(why->message)});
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
    return json_pack("{so ss ss so sO}", "args", value_parse(shown_args(call), &unused), "reason",
                     call->asks_because, "run", gate->subject.run, "code", trail_code(&gate->trail),
                     "labels", gate->subject.labels);
}

static bool accept_edit(struct call *call, json_t *edited)
{
    struct error unused;
    scoped_json original = value_parse(buffer_span(&call->args), &unused);
    redact_restore(&call->gate->redactor, edited, original);
    set_args(call, edited);
    return admit(call, edited);
}

static void on_decided(void *owner, const struct decision *decision)
{
    struct call *call = owner;
    trail_decision(&call->gate->trail, facts_of(call), call->petition.id.text, decision);
    if (decision->verdict != DECISION_APPROVED) {
        turn_down(call, decision->verdict == DECISION_EXPIRED ? CALL_EXPIRED : CALL_DENIED,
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
        turn_down(call, CALL_REFUSED, "%s was refused: the audit log cannot be written",
                  call->tool->name);
    else
        proceed(call);
}

static bool record_call(struct call *call)
{
    call->progress = RECORDED;
    call->record = (struct audit_wait){.done = on_call_recorded, .owner = call};
    return !trail_call(&call->gate->trail, facts_of(call), !call->tool->read_only, &call->record);
}

static void settle_effect(struct call *call, enum effect_state state, struct span answer)
{
    if (call->effect)
        journal_settle(call->gate->journal, call->effect, state, answer);
}

static void deliver(struct call *call, bool has_result, struct span answer)
{
    settle_effect(call, has_result ? EFFECT_DONE : EFFECT_DONE_WITHOUT_RESULT, answer);
    end(call, CALL_DONE, (struct reply){has_result ? NULL : "ToolError", answer});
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
            !start_hook(call, CALLBACK_AFTER_CALL, answer, on_after_hook))
            deliver(call, outcome == TOOL_RETURNED, answer);
    } else if (outcome == TOOL_RAISED || outcome == TOOL_REJECTED) {
        /* If this was a repeat, the earlier attempt is as much in question as it was. */
        if (call->is_repeat)
            journal_unclaim(gate->journal, call->effect);
        else
            settle_effect(call, EFFECT_NONE, answer);
        end(call, outcome == TOOL_RAISED ? CALL_FAILED : CALL_INVALID,
            (struct reply){"ToolError", answer});
    } else {
        scoped_string cause = span_copy(answer);
        turn_down(call, CALL_UNKNOWN, "%s; it may still take effect", cause);
    }
}

static bool run_tool(struct call *call)
{
    struct gate *gate = call->gate;
    call->progress = RUNNING;
    call->started_ms = uv_now(gate->loop);
    call->is_repeat = call->effect != NULL;
    if (!call->tool->read_only && !call->effect)
        call->effect = journal_begin(gate->journal, call->observation.call);
    call->invocation = (struct invocation){.tool = call->tool, .done = on_tool_done, .owner = call};
    invocation_start(&call->invocation, gate->loop, buffer_span(&call->args));
    budget_keep(gate->budget, &call->charge);
    return false;
}

static struct digest digest_call(const char *tool, const json_t *args)
{
    scoped_buffer text = {0};
    buffer_add(&text, (struct span){tool, span_of(tool).length + 1});
    canonical_add(args, &text);
    return digest_of(buffer_span(&text));
}

void gate_call(struct gate *gate, const char *name, json_t *args, reply_callback *reply,
               void *owner)
{
    struct error err;
    if (ledger_add(&gate->findings.ledger, name, &err) < 0) {
        reply(owner, (struct reply){"ToolError", span_of(err.message)});
        return;
    }
    struct call *call = memory_new(sizeof *call);
    call->gate = gate;
    call->entry = gate->findings.ledger.count - 1;
    call->reply = reply;
    call->owner = owner;
    TAILQ_INSERT_TAIL(&gate->calls, call, siblings);
    set_args(call, args);

    call->tool = toolset_find(&gate->settings->tools, name, &err);
    if (!call->tool) {
        turn_down(call, CALL_INVALID, "%s", err.message);
    } else if (admit(call, args)) {
        call->observation = health_begin(&gate->health, call->tool, digest_call(name, args));
        proceed(call);
    }
}

static void proceed(struct call *call)
{
    /* The tool is known, and the arguments have passed its schema and the policy. Then: */
    static bool (*const steps[])(struct call * call) = {
        replay, run_before_hook, check_health, reserve_budget, seek_approval, record_call, run_tool,
    };
    /* A halted gate is about to close, and will then cut the call short. */
    while (!call->gate->is_halted && steps[call->step++](call))
        ;
}
