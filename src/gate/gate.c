#include "base/scrub.h"
#include "gate/audit_events.h"
#include "gate/call.h"
#include "gate/replay/summary.h"

#include <stdlib.h>

#define COUNTED_NOTES_MAX 10
#define MORE_NOTES "There is more of this kind in the list of calls"

void gate_note_call(struct gate *gate, char *note)
{
    scoped_string owned = note;
    scoped_json text = value_from_text(span_of(owned));
    json_t *counts = gate->counted_notes;
    const char *key = value_text(text);
    if (!json_object_get(counts, key) && json_object_size(counts) >= COUNTED_NOTES_MAX)
        key = MORE_NOTES;
    json_object_set_new(counts, key,
                        json_integer(json_integer_value(json_object_get(counts, key)) + 1));
}

static void add_counted_notes(struct gate *gate)
{
    const char *key;
    const json_t *count;
    json_object_foreach (gate->counted_notes, key, count) {
        scoped_json text = json_string(key);
        scoped_buffer note = {0};
        value_add_text(text, &note);
        if (json_integer_value(count) > 1)
            buffer_add_format(&note, " (%" JSON_INTEGER_FORMAT " calls)",
                              json_integer_value(count));
        strings_add_format(&gate->findings.notes, "%s.", buffer_data(&note));
    }
    json_object_clear(gate->counted_notes);
}

void gate_add_error_text(const struct gate *gate, struct span error_text, struct buffer *out)
{
    scoped_buffer redacted = {0};
    if (gate->redactor.secrets.count) {
        scoped_json text = gate_redact(gate, error_text);
        value_add_text(text, &redacted);
        error_text = buffer_span(&redacted);
    }
    scrub_secrets(error_text, out);
}

void gate_note_over_budget(struct gate *gate, const char *what, const struct error *why)
{
    if (!gate->findings.is_over_budget)
        strings_add_format(&gate->findings.notes, "%s was refused: %s.", what, why->message);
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
    if (!audit_events_start(gate, &gate->record))
        on_start_recorded(gate, NULL);
}

void gate_open(struct gate *gate, json_t *layers)
{
    gate->layers = layers;
    gate->resumed = gate->journal->run;
    journal_begin_attempt(gate->journal, gate->info.run);
    matcher_init(&gate->matcher, gate->journal, &gate->settings->tools);
    if (remote_gate_is_set(gate)) {
        remote_gate_open(gate);
        return;
    }
    gate->charge = (struct charge){.done = on_run_charged, .owner = gate};
    /* A run and its resumed runs count as one. */
    gate->charge.spending.amounts[METRIC_RUNS] = !gate->journal->counters.amounts[METRIC_RUNS];
    budget_reserve(gate->budget, &gate->charge);
}

static struct call *first_without_effect(const struct gate *gate)
{
    struct call *call = TAILQ_FIRST(&gate->calls);
    while (call && call->effect && call->progress >= RUNNING)
        call = TAILQ_NEXT(call, link);
    return call;
}

void gate_drain(struct gate *gate)
{
    gate->is_halted = gate->approvals.is_stopped = true;
    invocation_abandon(&gate->relay);
    budget_stop(gate->budget);
    budget_release(gate->budget, &gate->charge);
    audit_log_forget(gate->log, &gate->record);
    for (struct call *call; (call = first_without_effect(gate));)
        call_abort(call);
}

bool gate_await_tools(struct gate *gate)
{
    return gate->awaits_tools = !TAILQ_EMPTY(&gate->calls);
}

void gate_close(struct gate *gate)
{
    gate->awaits_tools = false;
    gate_drain(gate);
    for (struct call *call; (call = TAILQ_FIRST(&gate->calls));)
        call_abort(call);
    add_counted_notes(gate);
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
    if (!gate->has_started || !audit_events_end(gate, &gate->record))
        on_end_recorded(gate, NULL);
}

void gate_settle(struct gate *gate)
{
    budget_finish(gate->budget, on_budget_settled, gate);
}

void gate_finish(struct gate *gate, const char *status, int exit_code)
{
    gate->status = status;
    gate->exit_code = exit_code;
    if (!gate->orphan_validation)
        gate_settle(gate);
}

json_t *gate_describe_run(const struct gate *gate)
{
    const struct run_info *info = &gate->info;
    return json_pack("{ss sO ss? so so}", "run", info->run, "labels", info->labels, "language",
                     info->language, "argv", audit_events_argv(gate), "code",
                     audit_events_code(gate));
}

json_t *gate_redact(const struct gate *gate, struct span text)
{
    return redact_text(&gate->redactor, text, text.length);
}

json_t *gate_redact_start(const struct gate *gate, struct span text, size_t limit)
{
    return redact_text(&gate->redactor, text, limit);
}

const struct gate_findings *gate_findings(const struct gate *gate)
{
    return &gate->findings;
}

json_t *gate_summarise(const struct gate *gate)
{
    return summary_of(gate->journal, &gate->findings.call_list);
}

struct audit_log *gate_audit_log(const struct gate *gate)
{
    return gate->log;
}

struct gate *gate_new(struct work_queue *reader, struct file_jobs *file_jobs,
                      struct gate_settings *settings, struct journal *journal, struct run_info info,
                      const struct gate_client *client, void *owner)
{
    uv_loop_t *loop = reader->loop;
    struct gate *gate = memory_new(sizeof *gate);
    *gate = (struct gate){
        .loop = loop,
        .settings = settings,
        .journal = journal,
        .info = info,
        .client = client,
        .owner = owner,
        .counted_notes = json_object(),
        .reader = reader,
        .released = json_array(),
        .redactor = {.globs = &settings->redact},
        .budget = budget_new(file_jobs, settings, &journal->counters),
    };
    if (settings->audit_path)
        gate->log = audit_log_new(file_jobs, settings->audit_path, &settings->keyring,
                                  json_pack("{ss sO}", "run", info.run, "labels", info.labels));
    approvals_init(&gate->approvals);
    TAILQ_INIT(&gate->calls);
    return gate;
}

void gate_free(struct gate *gate)
{
    audit_log_free(gate->log);
    json_decref(gate->counted_notes);
    json_decref(gate->released);
    matcher_free(&gate->matcher);
    approvals_free(&gate->approvals);
    redactor_free(&gate->redactor);
    call_list_free(&gate->findings.call_list);
    strings_free(&gate->findings.notes);
    free(gate);
}
