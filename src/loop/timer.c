#include "loop/timer.h"

#include "base/memory.h"
#include "loop/clock.h"
#include "loop/defer.h"

#include <stdlib.h>

struct timer {
    uv_timer_t handle;
    struct deferred deferred;
    timer_callback *callback;
    void *owner;
    uint64_t due_us, stopped_us; /* by loop/clock.h, when it was set */
};

struct timer *timer_new(uv_loop_t *loop, void *owner)
{
    struct timer *timer = memory_new(sizeof *timer);
    uv_timer_init(loop, &timer->handle);
    timer->handle.data = timer;
    timer->owner = owner;
    return timer;
}

static void on_due(uv_timer_t *handle)
{
    struct timer *timer = handle->data;
    uint64_t now_us = clock_now_us();
    if (clock_stopped_us() != timer->stopped_us && now_us < timer->due_us)
        timer_set(timer, (timer->due_us - now_us) / 1000 + 1, timer->callback);
    else
        timer->callback(timer->owner);
}

void timer_set(struct timer *timer, uint64_t delay_ms, timer_callback *callback)
{
    if (!delay_ms) {
        timer_defer(timer, callback);
        return;
    }
    defer_cancel(&timer->deferred);
    timer->callback = callback;
    timer->stopped_us = clock_stopped_us();
    timer->due_us = clock_now_us() + delay_ms * 1000;
    uv_update_time(timer->handle.loop);
    uv_timer_start(&timer->handle, on_due, delay_ms, 0);
}

void timer_defer(struct timer *timer, timer_callback *callback)
{
    uv_timer_stop(&timer->handle);
    defer(timer->handle.loop, &timer->deferred, callback, timer->owner);
}

void timer_stop(struct timer *timer)
{
    defer_cancel(&timer->deferred);
    uv_timer_stop(&timer->handle);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void timer_free(struct timer *timer)
{
    if (!timer)
        return;
    defer_cancel(&timer->deferred);
    uv_close((uv_handle_t *)&timer->handle, on_closed);
}
