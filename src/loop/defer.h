/* Work that must wait until the current callback has returned, because it may free or re-enter what
 * that callback is using. It is done in order, before the loop next sleeps. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

/* Kept in its owner's state. All zeros is one that is not pending. */
struct deferred {
    TAILQ_ENTRY(deferred) link;
    struct deferred_queue *queue; /* NULL unless it is pending */
    void (*callback)(void *owner);
    void *owner;
};

/* Replaces whatever `deferred` was to do. The callback may free it. */
void defer(uv_loop_t *loop, struct deferred *deferred, void (*callback)(void *owner), void *owner);
/* Does nothing unless it is pending. One that may be pending needs this before it is freed. */
void defer_cancel(struct deferred *deferred);
