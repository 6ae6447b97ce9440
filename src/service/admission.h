/* A server's limit on concurrent runs. Requests are admitted in the order in which they came. A
 * front keeps the slot until the request is gone, so that results which nobody reads cannot pile
 * up. */
#pragma once

#include "loop/defer.h"

#include <stdbool.h>

struct service;

struct queue_slot {
    void (*admitted)(void *context);
    void (*refused)(void *context, bool is_stopping); /* or else the queue is full */
    void *context;
    /* Private. */
    TAILQ_ENTRY(queue_slot) link;
    enum {
        SLOT_NONE,
        SLOT_WAITING,
        SLOT_RUNNING
    } state;
};

struct admission {
    size_t running_count, waiting_count;
    bool is_stopping; /* set this to refuse all that come from now on */
    /* Private. */
    TAILQ_HEAD(, queue_slot) waiting;
    struct deferred advance;
};

/* Set the slot's public fields first. One of its functions is called, now or later. */
void admission_enter(struct service *service, struct queue_slot *slot);
/* Does nothing for a slot that is neither waiting nor running. */
void admission_leave(struct service *service, struct queue_slot *slot);
/* There may be room now. */
void admission_wake(struct service *service);
void admission_refuse_waiting(struct service *service);
