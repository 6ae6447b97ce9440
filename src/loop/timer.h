/* Timers that are safe to free from any callback, their own included. They follow loop/clock.h. */
#pragma once

#include <uv.h>

struct timer;
typedef void timer_callback(void *owner);

struct timer *timer_new(uv_loop_t *loop, void *owner);
/* Replaces whatever the timer was set to do. A delay that comes to 0 is the same as timer_defer. */
void timer_set(struct timer *timer, uint64_t delay_ms, timer_callback *callback);
/* As defer(), for work that takes the place of what the timer was set to do. A later timer_set,
 * timer_stop or timer_free cancels it. An owner that has no delays should use loop/defer.h. */
void timer_defer(struct timer *timer, timer_callback *callback);
void timer_stop(struct timer *timer);
/* Takes NULL. */
void timer_free(struct timer *timer);
