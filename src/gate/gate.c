#include "gate/call.h"
#include "gate/relay.h"

#include <stdlib.h>

void gate_note_over_budget(struct gate *gate, const char *what, const struct error *why)
{
    if (!gate->findings.is_over_budget)
        strings_add(&gate->findings.notes,
                    string_format("%s was refused: %s.", what, why->message));
    gate->findings.is_over_budget = true;
}

static void on_start_recorded(void *owner, const struct error *failure)
{
    struct gate *gate = owner;
    if (gate->charge.state == CHARGE_HELD && !failure)
        budget_keep(gate->budget, &gate->charge);
    gate->client->opened(gate->owner, failure);
}

static void on_run_charged(void *owner, enum charge_outcome outcome, const struct error *why)
{
    struct gate *gate = owner;
    if (outcome == CHARGE_FAILED) {
        gate->client->opened(gate->owner, why);
        return;
    }
    if (outcome == CHARGE_OVER_LIMIT)
        gate_note_over_budget(gate, "The run", why);
    gate->has_started = true;
    gate->record = (struct audit_wait){.done = on_start_recorded, .owner = gate};
    if (!trail_start(&gate->trail, gate->layers, gate->journal->run.text, &gate->record))
        on_start_recorded(gate, NULL);
}

void gate_open(struct gate *gate, json_t *layers)
{
    if (relay_is_set(gate)) {
        relay_open(gate, layers);
        return;
    }
    gate->layers = layers;
    gate->charge = (struct charge){.done = on_run_charged, .owner = gate};
    /* A run and its resumed runs count as one. */
    gate->charge.spending.amounts[MEASURE_RUNS] = !gate->journal->tally.amounts[MEASURE_RUNS];
    budget_reserve(gate->budget, &gate->charge);
}

void gate_close(struct gate *gate)
{
    gate->is_halted = gate->approvals.is_stopped = true;
    invocation_abandon(&gate->relay);
    budget_stop(gate->budget);
    budget_release(gate->budget, &gate->charge);
    audit_log_forget(gate->trail.log, &gate->record);
    for (struct call *call; (call = TAILQ_FIRST(&gate->calls));)
        call_cut_short(call);
}

static void on_end_recorded(void *owner, const struct error *failure)
{
    struct gate *gate = owner;
    gate->client->finished(gate->owner, failure);
}

static void on_budget_settled(void *owner)
{
    struct gate *gate = owner;
    gate->budget = NULL;
    gate->record = (struct audit_wait){.done = on_end_recorded, .owner = gate};
    if (!gate->has_started ||
        !trail_end(&gate->trail, gate->status, gate->exit_code, &gate->record))
        on_end_recorded(gate, NULL);
}

void gate_finish(struct gate *gate, const char *status, int exit_code)
{
    gate->status = status;
    gate->exit_code = exit_code;
    budget_finish(gate->budget, on_budget_settled, gate);
}

json_t *gate_describe_run(const struct gate *gate)
{
    const struct subject *subject = &gate->subject;
    return json_pack("{ss sO ss? so so}", "run", subject->run, "labels", subject->labels,
                     "language", subject->language, "argv", trail_argv(&gate->trail), "code",
                     trail_code(&gate->trail));
}

json_t *gate_redact(const struct gate *gate, struct span text)
{
    return redact_text(&gate->redactor, text, text.length);
}

const struct gate_findings *gate_findings(const struct gate *gate)
{
    return &gate->findings;
}

struct audit_log *gate_audit_log(const struct gate *gate)
{
    return gate->trail.log;
}

struct gate *gate_new(uv_loop_t *loop, struct gate_settings *settings, struct journal *journal,
                      struct subject subject, const struct gate_client *client, void *owner)
{
    const char *audit = settings->audit_path;
    struct gate *gate = memory_new(sizeof *gate);
    *gate = (struct gate){
        .loop = loop,
        .settings = settings,
        .journal = journal,
        .subject = subject,
        .client = client,
        .owner = owner,
        .redactor = {.globs = &settings->redact},
        .trail = {.log = audit ? audit_log_new(loop, audit, &settings->keyring) : NULL,
                  .subject = &gate->subject,
                  .redactor = &gate->redactor},
        .budget = budget_new(loop, &settings->limits, &journal->tally,
                             limits_have_daily(&settings->limits) ? settings->state_path : NULL,
                             gate_settings_callback(settings, CALLBACK_ON_BUDGET)),
        .approvals = {.loop = loop,
                      .approver = gate_settings_callback(settings, CALLBACK_APPROVER),
                      .max_pending = settings->max_pending,
                      .max_denials = settings->max_denials,
                      .waiting = client->waiting,
                      .owner = owner},
    };
    approvals_init(&gate->approvals);
    TAILQ_INIT(&gate->calls);
    return gate;
}

void gate_free(struct gate *gate)
{
    audit_log_free(gate->trail.log);
    approvals_free(&gate->approvals);
    redactor_free(&gate->redactor);
    ledger_free(&gate->findings.ledger);
    strings_free(&gate->findings.notes);
    free(gate);
}
