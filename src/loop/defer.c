#include "loop/defer.h"

#include "base/memory.h"

#include <stdlib.h>

/* After this many the loop polls, so that work which keeps deferring more cannot starve the
 * rest. */
#define CALLBACKS_AT_ONCE 1024

/* It exists only while something is pending, as the loop's `data`. */
struct deferred_queue {
    uv_idle_t handle;
    TAILQ_HEAD(, deferred) pending;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void run_pending(uv_idle_t *handle)
{
    struct deferred_queue *queue = (struct deferred_queue *)handle;
    for (unsigned done = 0; done < CALLBACKS_AT_ONCE; done++) {
        struct deferred *first = TAILQ_FIRST(&queue->pending);
        if (!first) {
            handle->loop->data = NULL;
            uv_close((uv_handle_t *)handle, on_closed);
            return;
        }
        defer_cancel(first);
        first->callback(first->owner);
    }
}

void defer(uv_loop_t *loop, struct deferred *deferred, void (*callback)(void *owner), void *owner)
{
    struct deferred_queue *queue = loop->data;
    if (!queue) {
        queue = loop->data = memory_new(sizeof *queue);
        TAILQ_INIT(&queue->pending);
        uv_idle_init(loop, &queue->handle);
        uv_idle_start(&queue->handle, run_pending);
    }
    defer_cancel(deferred);
    *deferred = (struct deferred){.queue = queue, .callback = callback, .owner = owner};
    TAILQ_INSERT_TAIL(&queue->pending, deferred, link);
}

void defer_cancel(struct deferred *deferred)
{
    if (deferred->queue)
        TAILQ_REMOVE(&deferred->queue->pending, deferred, link);
    deferred->queue = NULL;
}
