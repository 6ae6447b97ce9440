/* A run's two time limits. While a person decides on a call, the clock of `timeout` moves only by
 * the CPU time that the program uses, over its cpu_limit: waiting is free, and computing is not. */
#pragma once

#include "loop/timer.h"
#include "sandbox/guest.h"
#include "sandbox/run/result.h"

struct deadlines {
    struct guest *guest;
    const struct options *options;
    void (*expired)(void *owner, enum stop_reason reason);
    void *owner;
    /* Private. */
    struct timer *timer; /* NULL unless it is running */
    bool is_paused;
    uint64_t elapsed_us;
    unsigned failed_readings; /* in a row, because descriptors had run out */
    uint64_t last_wall_us, last_cpu_us, first_cpu_us;
};

/* Set the public fields first. `cpu_us` is what the sandbox has used so far. */
void deadlines_start(struct deadlines *deadlines, uint64_t cpu_us);
/* These two do nothing unless it is running. */
void deadlines_pause(struct deadlines *deadlines, bool is_paused);
void deadlines_stop(struct deadlines *deadlines);
/* What counts against the timeout, once it has stopped. */
uint64_t deadlines_elapsed_ms(const struct deadlines *deadlines);
