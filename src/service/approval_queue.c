#include "service/approval_queue.h"

#include "gate/approval/approval.h"
#include "service/operations/handlers.h"
#include "tools/command.h"

#include <stdlib.h>

#define SUMMARY_BYTES_MAX (64 * KIB)
#define PENDING_BYTES_MAX (32 * MIB)
#define WORDS_BYTES_MAX KIB

struct pending_approval {
    TAILQ_ENTRY(pending_approval) link;
    struct service *service;
    struct invocation *invocation;
    json_t *request;
    size_t bytes;
};

json_t *approval_parse_for_display(struct span text, struct error *err)
{
    scoped_json request = value_parse(text, err);
    if (json_string_length(json_object_get(request, "summary")) <= SUMMARY_BYTES_MAX)
        return json_incref(request);
    error_set(err, ERROR_CONFIG, 0,
              "the arguments are too long to show, and a part would hide the rest");
    return NULL;
}

static const char *text_of(const struct pending_approval *approval, const char *key)
{
    return value_text(json_object_get(approval->request, key));
}

static void count_for_run(struct approval_queue *queue, const char *run, int change)
{
    json_int_t count = json_integer_value(json_object_get(queue->count_by_run, run)) + change;
    queue->count_by_run = queue->count_by_run ?: json_object();
    if (count)
        json_object_set_new(queue->count_by_run, run, json_integer(count));
    else
        json_object_del(queue->count_by_run, run);
    if (!json_object_size(queue->count_by_run)) {
        json_decref(queue->count_by_run);
        queue->count_by_run = NULL;
    }
}

static void log_event(const struct pending_approval *approval, const char *status, json_t *reviewer)
{
    // clang-format off
    event_log_add(&approval->service->events, "approval", json_pack("{ss ss ss ss sO* sO}",
        "approval", text_of(approval, "id"),
        "run", text_of(approval, "run"),
        "tool", text_of(approval, "tool"),
        "status", status,
        "reviewer", reviewer,
        "labels", json_object_get(approval->request, "labels")), NULL);
    // clang-format on
}

static void conclude(struct pending_approval *approval, const char *outcome, json_t *reviewer)
{
    struct approval_queue *queue = &approval->service->approvals;
    log_event(approval, outcome, reviewer);
    metrics_count_approval(&approval->service->metrics, outcome);
    TAILQ_REMOVE(&queue->pending, approval, link);
    map_remove(&queue->by_id, span_of(text_of(approval, "id")), approval);
    count_for_run(queue, text_of(approval, "run"), -1);
    queue->bytes -= approval->bytes;
    json_decref(approval->request);
    free(approval);
}

static void abandon(struct invocation *invocation)
{
    conclude(invocation->state, "expired", NULL);
}

static int check_room_for_run(const struct service *service, const json_t *request,
                              struct error *err)
{
    const json_t *waiting = service->approvals.count_by_run;
    if (json_object_get(waiting, value_text(json_object_get(request, "run"))) ||
        admission_check_wait(service, WAIT_REVIEWER, json_object_size(waiting), err) == 0)
        return 0;
    err->kind = ERROR_SANDBOX;
    return -1;
}

static int invoke(struct invocation *invocation, struct span text, struct error *err)
{
    struct service *service = invocation->tool->context;
    struct approval_queue *queue = &service->approvals;
    if (!service->limits->has_reviewer)
        return fail_config(err, 0,
                           "nobody can be asked, since the server has no " REVIEWER_TOKEN_VARIABLE);
    if (queue->bytes + text.length > PENDING_BYTES_MAX)
        return fail(err, 0, "too much is waiting for a reviewer");
    scoped_json request = approval_parse_for_display(text, err);
    if (!request || check_room_for_run(service, request, err) < 0)
        return -1;
    struct pending_approval *approval = invocation->state = memory_new(sizeof *approval);
    *approval = (struct pending_approval){
        .service = service, invocation, json_incref(request), text.length};
    TAILQ_INSERT_TAIL(&queue->pending, approval, link);
    map_set(&queue->by_id, span_of(text_of(approval, "id")), approval);
    count_for_run(queue, text_of(approval, "run"), 1);
    queue->bytes += text.length;
    log_event(approval, "pending", NULL);
    return 0;
}

const struct tool_provider approval_queue_provider = {.invoke = invoke, .abandon = abandon};

int approvals_list(struct operation *operation, struct error *err)
{
    json_t *list = json_array();
    const struct pending_approval *each;
    TAILQ_FOREACH (each, &operation->service->approvals.pending, link)
        json_array_append(list, each->request);
    return operation_answer(operation, json_pack("{so}", "approvals", list));
}

/* The gate would take a malformed answer for a denial. Here the reviewer can try again. */
static int check_decision(const json_t *decision, struct error *err)
{
    static const char *const others[] = {"approved", NULL};
    if (read_type(decision, VALUE_OBJECT, err) < 0 ||
        read_shape(decision, decision_members, others, err) < 0)
        return -1;
    if (!json_is_boolean(json_object_get(decision, "approved")))
        return fail_config(err, 0, "approved must be true or false");
    if (json_string_length(json_object_get(decision, "reason")) > WORDS_BYTES_MAX ||
        json_string_length(json_object_get(decision, "reviewer")) > WORDS_BYTES_MAX)
        return fail_config(err, 0, "reason and reviewer can have at most %zu bytes",
                           WORDS_BYTES_MAX);
    return 0;
}

/* Its "text" is an approver's answer, as JSON. */
int approvals_decide(struct operation *operation, struct error *err)
{
    const char *id = operation->request->target;
    struct pending_approval *approval = map_get(&operation->service->approvals.by_id, span_of(id));
    scoped_buffer room = {0};
    struct span text = operation_bytes(operation, operation_param(operation, "text"), &room);
    scoped_json decision = value_parse(text, err);
    if (!decision || check_decision(decision, err) < 0) {
        err->kind = ERROR_CONFIG;
        return -1;
    }
    if (!approval)
        return refuse(operation, REFUSAL_NOT_FOUND, err,
                      "no approval '%.100s' is pending; it may have been decided, or have expired",
                      id);
    struct invocation *invocation = approval->invocation;
    conclude(approval, json_is_true(json_object_get(decision, "approved")) ? "approved" : "denied",
             value_member(decision, "reviewer"));
    invocation_finish(invocation, TOOL_RETURNED, text);
    return operation_answer(operation, NULL);
}
