/* A server's limit on concurrent runs. Only work that can go on holds one of the `max_runs` slots,
 * which are given in the order in which they were asked for. Work that waits for something else
 * gives its slot up, and counts against a limit for what it waits for. */
#pragma once

#include "base/error.h"
#include "loop/defer.h"

#include <stdbool.h>

/* Requests that wait for their sandbox: for any one sandbox, and for all together. */
#define SANDBOX_WAITS_EACH_MAX 256
#define SANDBOX_WAITS_MAX 1024

struct service;

enum wait_cause {
    WAIT_SANDBOX,
    WAIT_REVIEWER,
    WAIT_READER,
    WAIT_INSTALL,
    WAIT_CAUSE_COUNT,
};

/* A request's claim to a slot. All zeros is no claim. */
struct queue_slot {
    void (*admitted)(void *context);
    void (*refused)(void *context, bool is_stopping); /* or else the queue is full */
    void *context;
    enum {
        SLOT_NONE,
        SLOT_QUEUED,
        SLOT_WORKING,
        SLOT_PAUSED,
    } state;
    /* Private. */
    TAILQ_ENTRY(queue_slot) link;
    enum wait_cause cause;
};

struct admission {
    size_t working_count, queued_count, paused_counts[WAIT_CAUSE_COUNT];
    bool is_stopping; /* set this to refuse all that come from now on */
    /* Private. */
    TAILQ_HEAD(, queue_slot) queue;
    struct deferred advance;
};

/* Set the slot's functions and context first. One of them is called, now or later. */
void admission_enter(struct service *service, struct queue_slot *slot);
/* Gives `to`, which has no claim, the slot that `from` holds, if it holds one. */
void admission_transfer(struct queue_slot *from, struct queue_slot *to);
/* Refuses all in the queue that have not been admitted before. */
void admission_refuse_queued(struct service *service);
size_t admission_count_paused(const struct admission *admission);
/* Fails, and says why, if `count` requests are as many as may wait for that cause. */
int admission_check_wait(const struct service *service, enum wait_cause cause, size_t count,
                         struct error *err);

/* The rest take a NULL slot, which is that of work outside a server, and never fail for it. */

/* Gives up any claim. */
void admission_leave(struct service *service, struct queue_slot *slot);
/* Gives up the slot in order to wait. Fails, and changes nothing, if too many wait for that. */
int admission_try_pause(struct service *service, struct queue_slot *slot, enum wait_cause cause,
                        struct error *err);
/* The same with no limit, for work that was counted when it began. */
void admission_pause(struct service *service, struct queue_slot *slot, enum wait_cause cause);
/* For a program that goes on by itself. It works at once, even if that is over the limit. */
void admission_resume(struct service *service, struct queue_slot *slot);
/* For work that can wait its turn. Returns whether it holds a slot. If not, it joins the queue,
 * where it is never refused, and `admitted` is called later. */
bool admission_claim(struct service *service, struct queue_slot *slot,
                     void (*admitted)(void *context), void *context);
