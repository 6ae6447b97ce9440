/* A run of an SDK's pool while it waits for a reviewer. The SDK is told, so that it can give the
 * run's slot to another, and only so many runs of one pool may wait at once. */
#pragma once

#include "gate/settings.h"
#include "loop/timer.h"

struct rpc_request;

struct review_wait {
    json_int_t pool;
    json_int_t limit; /* 0 if the run is not a pool's */
    bool is_waiting, is_reported;
    struct timer *timer; /* NULL until it first waits */
    char *refusal;
};

/* Reads "pool" and "max_waiting" from a request's header. */
void review_wait_init(struct review_wait *wait, const json_t *header);
/* A sink's `prepare_gate`, whose context is the rpc_request. */
void review_wait_prepare_gate(void *context, struct gate_settings *gate);
void review_wait_free(struct review_wait *wait);
