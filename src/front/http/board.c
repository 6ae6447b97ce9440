#include "base/text.h"
#include "base/timestamp.h"
#include "front/http/routes.h"
#include "sandbox/status.h"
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

static json_t *summarise(const struct listing *listing, const char *status, json_int_t wall_ms)
{
    const struct call_list *call_list = &gate_findings(run_status_of(listing->run).gate)->call_list;
    json_t *summary = json_copy(listing->facts);
    json_object_update_new(summary, json_pack("{ss sI sI}", "status", status, "wall_ms", wall_ms,
                                              "call_count", (json_int_t)call_list->count));
    return summary;
}

static json_t *summarise_live(const struct server *server, const struct listing *listing)
{
    struct run_status run = run_status_of(listing->run);
    const char *status = reviews_concern(&server->reviews, run.id) ? "waiting"
                         : run.has_started                         ? "running"
                                                                   : "starting";
    json_t *summary = summarise(listing, status, (json_int_t)run.wall_ms);
    json_object_set_new(summary, "stats", sandbox_describe_usage(run.sandbox));
    return summary;
}

/* Entering and leaving */

const char *board_enter(struct server *server, struct run *run, const char *front)
{
    struct run_status run_status = run_status_of(run);
    const struct berth *berth = berth_of(server, run_status.sandbox);
    struct listing *listing = memory_new(sizeof *listing);
    listing->run = run;
    listing->facts = json_pack("{ss ss? ss ss sO}", "id", run_status.id, "sandbox",
                               berth ? berth->id.text : NULL, "front", front, "started_at",
                               timestamp_now().text, "labels", run_status.labels);
    TAILQ_INSERT_HEAD(&server->board.live, listing, others);
    return run_status.id;
}

static json_t *output_of(const struct run_status *run, const struct result *result)
{
    scoped_json out = gate_redact(run->gate, result->output[0]);
    scoped_json err = gate_redact(run->gate, result->output[1]);
    return json_pack("{so so}", "stdout", start_of_string(out), "stderr", start_of_string(err));
}

static void record(struct server *server, const json_t *summary, const struct run_status *run,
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
    chronicle_add_with(&server->chronicle, "run", fields, result ? output_of(run, result) : NULL);
}

void board_leave(struct server *server, struct run *run, const struct result *result,
                 const struct error *failure)
{
    struct board *board = &server->board;
    struct run_status run_status = run_status_of(run);
    struct listing *listing = TAILQ_FIRST(&board->live);
    while (listing->run != run)
        listing = TAILQ_NEXT(listing, others);
    const json_t *usage = result ? json_object_get(result->fields, "usage") : NULL;
    json_t *summary = summarise(listing, result ? result->status : "not_run",
                                json_integer_value(json_object_get(usage, "wall_ms")));
    record(server, summary, &run_status, result, failure);
    metrics_count_run(&server->metrics, result, &gate_findings(run_status.gate)->call_list);
    json_array_insert_new(
        board->ended, 0,
        json_pack("{so so}", "summary", summary, "details", details_of(&run_status)));
    json_array_remove(board->ended, ENDED_MAX);
    TAILQ_REMOVE(&board->live, listing, others);
    json_decref(listing->facts);
    free(listing);
}

void board_cancel_all(struct board *board)
{
    for (struct listing *each = TAILQ_FIRST(&board->live); each; each = TAILQ_NEXT(each, others))
        run_cancel(each->run, SIGTERM);
}

void board_init(struct board *board)
{
    TAILQ_INIT(&board->live);
    board->ended = json_array();
}

void board_free(struct board *board)
{
    json_decref(board->ended);
}

/* Routes */

static struct listing *find_live(const struct board *board, const char *id)
{
    struct listing *listing = TAILQ_FIRST(&board->live);
    while (listing && !value_is(json_object_get(listing->facts, "id"), id))
        listing = TAILQ_NEXT(listing, others);
    return listing;
}

static json_t *describe(const struct server *server, const char *id)
{
    const struct listing *listing = find_live(&server->board, id);
    if (listing) {
        struct run_status run = run_status_of(listing->run);
        json_t *whole = summarise_live(server, listing);
        json_object_update_new(whole, details_of(&run));
        return whole;
    }
    for (size_t i = 0; i < json_array_size(server->board.ended); i++) {
        json_t *ended = json_array_get(server->board.ended, i);
        if (!value_is(json_object_get(json_object_get(ended, "summary"), "id"), id))
            continue;
        json_t *whole = json_copy(json_object_get(ended, "summary"));
        json_object_update(whole, json_object_get(ended, "details"));
        return whole;
    }
    return NULL;
}

void serve_runs(struct request *request)
{
    const struct board *board = &request->server->board;
    json_t *runs = json_array();
    for (struct listing *each = TAILQ_FIRST(&board->live); each; each = TAILQ_NEXT(each, others))
        json_array_append_new(runs, summarise_live(request->server, each));
    for (size_t i = 0; i < json_array_size(board->ended); i++)
        json_array_append(runs, json_object_get(json_array_get(board->ended, i), "summary"));
    request_answer(request, 200, json_pack("{so}", "runs", runs));
}

void serve_run_summary(struct request *request)
{
    json_t *run = describe(request->server, request->id);
    if (run)
        request_answer(request, 200, run);
    else
        request_refuse(request, 404, "'%.100s' is not among the last %d runs", request->id,
                       ENDED_MAX);
}

void serve_run_cancel(struct request *request)
{
    const struct listing *listing = find_live(&request->server->board, request->id);
    if (!listing) {
        request_refuse(request, 404, "no run '%.100s' is under way", request->id);
        return;
    }
    run_cancel(listing->run, SIGINT);
    request_send(request, 204, "", span_of(""));
}
