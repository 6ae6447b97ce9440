/* Keeps a run's slot in step with what its program waits for: a reviewer, or a client that is slow
 * to read. See admission.h. */
#pragma once

#include "service/admission.h"

struct run;

/* All zeros does nothing, as for a run outside a server. */
struct run_wait {
    bool is_refused; /* the run was cancelled, because too many were waiting */
    struct error refusal;
    /* Private. */
    struct service *service;
    struct queue_slot *slot;
    struct run *run;
    struct timer *timer;
    bool waits_for[WAIT_CAUSE_COUNT];
};

/* `slot` may be NULL. */
void run_wait_start(struct run_wait *wait, struct service *service, struct queue_slot *slot,
                    struct run *run);
/* Never calls into the run before it returns. */
void run_wait_set(struct run_wait *wait, enum wait_cause cause, bool is_waiting);
void run_wait_stop(struct run_wait *wait);
