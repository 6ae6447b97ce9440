/* Timers that are safe to free from any callback, their own included. */
#pragma once

#include <uv.h>

struct timer;
typedef void timer_callback(void *owner);

struct timer *timer_new(uv_loop_t *loop, void *owner);
/* Replaces whatever the timer was set to do. */
void timer_set(struct timer *timer, uint64_t delay_ms, timer_callback *callback);
void timer_stop(struct timer *timer);
/* Takes NULL. */
void timer_free(struct timer *timer);
