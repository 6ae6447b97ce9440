#include "front/rpc/review_waits.h"

#include "front/rpc/request.h"

#include <stdlib.h>

/* An approver that answers sooner is a program, and starting another run would gain nothing. */
#define REPORT_AFTER_MS 100

static void report(void *owner)
{
    struct rpc_request *request = owner;
    struct review_wait *wait = &request->review_wait;
    if (wait->is_reported != wait->is_waiting)
        rpc_send(request, "state",
                 json_pack("{ss}", "word", wait->is_waiting ? "waiting" : "working"), NULL, 0);
    wait->is_reported = wait->is_waiting;
}

static void on_changed(void *context, bool is_waiting)
{
    struct rpc_request *request = context;
    struct review_wait *wait = &request->review_wait;
    wait->is_waiting = is_waiting;
    wait->timer = wait->timer ?: timer_new(&request->connection->service->engine.loop, request);
    timer_set(wait->timer, is_waiting ? REPORT_AFTER_MS : 0, report);
}

static const char *reason_not_to_wait(void *context)
{
    struct rpc_request *request = context, *each;
    struct review_wait *wait = &request->review_wait;
    json_int_t waiting = 0;
    if (wait->is_waiting)
        return NULL;
    LIST_FOREACH (each, &request->connection->requests, link)
        waiting += each->review_wait.is_waiting && each->review_wait.pool == wait->pool;
    if (waiting < wait->limit)
        return NULL;
    if (!wait->refusal)
        wait->refusal = string_format(
            "%lld runs of this pool already wait for a reviewer, which is the limit", wait->limit);
    return wait->refusal;
}

void review_wait_init(struct review_wait *wait, const json_t *header)
{
    *wait = (struct review_wait){
        .pool = json_integer_value(json_object_get(header, "pool")),
        .limit = json_integer_value(json_object_get(header, "max_waiting")),
    };
}

void review_wait_prepare_gate(void *context, struct gate_settings *gate)
{
    struct rpc_request *request = context;
    if (request->is_run && request->review_wait.limit > 0)
        gate->wait_listener = (struct wait_listener){reason_not_to_wait, on_changed, request};
}

void review_wait_free(struct review_wait *wait)
{
    timer_free(wait->timer);
    free(wait->refusal);
}
