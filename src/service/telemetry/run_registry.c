#include "service/telemetry/run_registry.h"

#include "base/text.h"
#include "sandbox/status.h"
#include "service/operations/handlers.h"
#include "json/lossless.h"

#include <signal.h>
#include <stdlib.h>

#define ENDED_MAX 100
#define CALLS_SHOWN 100 /* the latest */
#define CALL_TEXT_BYTES 200
#define TEXT_BYTES (4 * KIB)

static json_t *start_of(struct span text, size_t length)
{
    scoped_buffer kept = {0};
    struct span start = span_take(&text, length);
    start.length = text.length ? text_whole_length(start) : start.length;
    buffer_add(&kept, start);
    buffer_add_text(&kept, text.length ? "…" : "");
    return value_from_text(buffer_span(&kept));
}

static json_t *start_of_string(const json_t *string)
{
    scoped_buffer kept = {0};
    struct span rest = span_of(value_text(string));
    while (rest.length && kept.length < TEXT_BYTES)
        lossless_add_character(&kept, lossless_next_character(&rest));
    buffer_add_text(&kept, rest.length ? "…" : "");
    return json_string(buffer_data(&kept));
}

static json_t *timeline(const struct call_list *call_list)
{
    json_t *calls = json_array();
    size_t first = call_list->count > CALLS_SHOWN ? call_list->count - CALLS_SHOWN : 0;
    for (size_t i = first; i < call_list->count; i++) {
        const struct call_list_entry *entry = &call_list->entries[i];
        // clang-format off
        json_array_append_new(calls, json_pack("{sI so so ss}",
            "number", (json_int_t)i + 1,
            "tool", start_of(span_of(entry->tool), CALL_TEXT_BYTES),
            "args", start_of(span_of(entry->args ? entry->args : "…"), CALL_TEXT_BYTES),
            "status", call_status_name(entry->status)));
        // clang-format on
    }
    return calls;
}

/* What a list leaves out. */
static json_t *details_of(const struct run_status *run)
{
    scoped_json about = gate_describe_run(run->gate);
    scoped_buffer command = {0};
    value_dump(json_object_get(about, "argv"), &command);
    json_t *code = value_member(about, "language") ? start_of_string(json_object_get(about, "code"))
                                                   : start_of(buffer_span(&command), TEXT_BYTES);
    return json_pack("{so so}", "code", code, "calls",
                     timeline(&gate_findings(run->gate)->call_list));
}

static json_t *progress_of(const struct run_status *run, const char *status, json_int_t wall_ms)
{
    return json_pack("{ss sI sI}", "status", status, "wall_ms", wall_ms, "call_count",
                     (json_int_t)gate_findings(run->gate)->call_list.count);
}

static json_t *summarise(const struct service *service, const struct run_entry *entry)
{
    json_t *summary = json_copy(entry->summary);
    if (!entry->run)
        return summary;
    struct run_status run = run_status_of(entry->run);
    const char *status = json_object_get(service->approvals.count_by_run, run.id) ? "waiting"
                         : run.has_started                                        ? "running"
                                                                                  : "starting";
    json_object_update_new(summary, progress_of(&run, status, (json_int_t)run.wall_ms));
    json_object_set_new(summary, "stats", sandbox_describe_usage(run.sandbox));
    return summary;
}

struct run_entry *run_registry_add(const struct operation *operation, struct run *run)
{
    struct run_registry *registry = &operation->service->runs;
    struct run_status status = run_status_of(run);
    struct run_entry *entry = memory_new(sizeof *entry);
    const char *sandbox = operation->sandbox_id.text;
    entry->run = run;
    // clang-format off
    entry->summary = json_pack("{ss ss? ss ss sO}",
        "id", status.id,
        "sandbox", sandbox[0] ? sandbox : NULL,
        "front", operation->principal.owner->policy->front,
        "started_at", timestamp_now().text,
        "labels", status.labels);
    // clang-format on
    TAILQ_INSERT_HEAD(&registry->live, entry, link);
    map_set(&registry->by_id, span_of(status.id), entry);
    return entry;
}

static json_t *output_of(const struct run_status *run, const struct result *result)
{
    scoped_json out = gate_redact_start(run->gate, result->output[0], 2 * TEXT_BYTES);
    scoped_json err = gate_redact_start(run->gate, result->output[1], 2 * TEXT_BYTES);
    return json_pack("{so so}", "stdout", start_of_string(out), "stderr", start_of_string(err));
}

static void log_event(struct service *service, const json_t *summary, const struct run_status *run,
                      const struct result *result, const struct error *failure)
{
    json_t *fields = json_pack("{ss}", "run", run->id);
    json_object_update(fields, (json_t *)summary);
    json_object_del(fields, "id");
    if (result)
        json_object_update_new(fields, json_pack("{si sO}", "exit_code", result->exit_code, "usage",
                                                 json_object_get(result->fields, "usage")));
    else
        json_object_set_new(fields, "error", value_from_text(span_of(failure->message)));
    event_log_add(&service->events, "run", fields, result ? output_of(run, result) : NULL);
}

static void forget_oldest(struct run_registry *registry)
{
    struct run_entry *entry = TAILQ_LAST(&registry->ended, run_entries);
    TAILQ_REMOVE(&registry->ended, entry, link);
    map_remove(&registry->by_id, span_of(value_text(json_object_get(entry->summary, "id"))), entry);
    registry->ended_count--;
    json_decref(entry->summary);
    json_decref(entry->details);
    free(entry);
}

void run_registry_end(struct service *service, struct run_entry *entry, const struct result *result,
                      const struct error *failure)
{
    struct run_registry *registry = &service->runs;
    struct run_status run = run_status_of(entry->run);
    const json_t *usage = result ? json_object_get(result->fields, "usage") : NULL;
    json_object_update_new(entry->summary,
                           progress_of(&run, result ? result->status : "not_run",
                                       json_integer_value(json_object_get(usage, "wall_ms"))));
    entry->details = details_of(&run);
    entry->run = NULL;
    log_event(service, entry->summary, &run, result, failure);
    metrics_count_run(&service->metrics, result, &gate_findings(run.gate)->call_list);
    TAILQ_REMOVE(&registry->live, entry, link);
    TAILQ_INSERT_HEAD(&registry->ended, entry, link);
    if (++registry->ended_count > ENDED_MAX)
        forget_oldest(registry);
}

void run_registry_cancel_all(struct run_registry *registry)
{
    struct run_entry *each;
    TAILQ_FOREACH (each, &registry->live, link)
        run_cancel(each->run, SIGTERM);
}

void run_registry_free(struct run_registry *registry)
{
    while (registry->ended_count)
        forget_oldest(registry);
}

int runs_list(struct operation *operation, struct error *err)
{
    const struct service *service = operation->service;
    json_t *runs = json_array();
    const struct run_entry *each;
    TAILQ_FOREACH (each, &service->runs.live, link)
        json_array_append_new(runs, summarise(service, each));
    TAILQ_FOREACH (each, &service->runs.ended, link)
        json_array_append(runs, each->summary);
    return operation_answer(operation, json_pack("{so}", "runs", runs));
}

int runs_show(struct operation *operation, struct error *err)
{
    const char *id = operation->request->target;
    const struct run_entry *entry = map_get(&operation->service->runs.by_id, span_of(id));
    if (!entry)
        return refuse(operation, REFUSAL_NOT_FOUND, err, "'%.100s' is not among the last %d runs",
                      id, ENDED_MAX);
    json_t *whole = summarise(operation->service, entry);
    struct run_status run = entry->run ? run_status_of(entry->run) : (struct run_status){0};
    json_object_update_new(whole, entry->run ? details_of(&run) : json_incref(entry->details));
    return operation_answer(operation, whole);
}

int runs_cancel(struct operation *operation, struct error *err)
{
    const char *id = operation->request->target;
    const struct run_entry *entry = map_get(&operation->service->runs.by_id, span_of(id));
    if (!entry || !entry->run)
        return refuse(operation, REFUSAL_NOT_FOUND, err, "no run '%.100s' is under way", id);
    run_cancel(entry->run, SIGINT);
    return operation_answer(operation, NULL);
}
