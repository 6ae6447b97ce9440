#include "sandbox/run/deadlines.h"

#include "base/fd.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

#define CPU_CHECK_MIN_US 10000
#define MISSES_MAX 100 /* about a second */

/* Brings `elapsed_us` up to now. */
static void take_reading(struct deadlines *clock, bool needs_cpu)
{
    uint64_t wall_us = uv_hrtime() / 1000;
    uint64_t cpu_us = needs_cpu ? guest_measure(clock->guest)->cpu_us : clock->last_cpu_us;
    double cores = clock->options->spec.cpu_cores;
    clock->elapsed_us += clock->is_paused
                             ? (uint64_t)((double)(cpu_us - clock->last_cpu_us) / cores)
                             : wall_us - clock->last_wall_us;
    clock->last_wall_us = wall_us;
    clock->last_cpu_us = cpu_us;
}

/* Not even every core of the host can use this much CPU time sooner. */
static uint64_t soonest_us(double cpu_us)
{
    return MAX((uint64_t)(cpu_us / get_nprocs()), CPU_CHECK_MIN_US);
}

static void check(void *owner)
{
    struct deadlines *clock = owner;
    const struct options *options = clock->options;
    uint64_t limit_us = options->timeout_ms * 1000, cpu_limit_us = options->cpu_timeout_ms * 1000;
    fd_take_shortage();
    take_reading(clock, clock->is_paused || cpu_limit_us);
    int shortage = fd_take_shortage();
    clock->misses = shortage ? clock->misses + 1 : 0;
    uint64_t cpu_us = clock->last_cpu_us - clock->first_cpu_us;
    if (cpu_limit_us && clock->misses > MISSES_MAX) {
        instance_note_unmeasured(clock->guest->instance, shortage);
        backend_get(options->backend)->kill(clock->guest->instance);
    } else if (cpu_limit_us && cpu_us >= cpu_limit_us) {
        clock->expired(clock->owner, STOP_CPU_TIMEOUT);
    } else if (clock->elapsed_us >= limit_us) {
        clock->expired(clock->owner, STOP_TIMEOUT);
    } else {
        uint64_t wait_us = limit_us - clock->elapsed_us;
        if (clock->is_paused)
            wait_us = soonest_us((double)wait_us * options->spec.cpu_cores);
        if (cpu_limit_us)
            wait_us = MIN(wait_us, soonest_us(shortage ? 0 : (double)(cpu_limit_us - cpu_us)));
        timer_set(clock->timer, wait_us / 1000 + 1, check);
    }
}

void deadlines_start(struct deadlines *clock, uint64_t cpu_us)
{
    clock->timer = timer_new(clock->guest->loop, clock);
    clock->first_cpu_us = clock->last_cpu_us = cpu_us;
    clock->last_wall_us = uv_hrtime() / 1000;
    timer_set(clock->timer, 0, check);
}

void deadlines_pause(struct deadlines *clock, bool is_paused)
{
    if (!clock->timer)
        return;
    take_reading(clock, true);
    clock->is_paused = is_paused;
    timer_set(clock->timer, 0, check);
}

void deadlines_stop(struct deadlines *clock)
{
    if (clock->timer)
        take_reading(clock, false);
    timer_free(clock->timer);
    clock->timer = NULL;
}

uint64_t deadlines_elapsed_ms(const struct deadlines *clock)
{
    return clock->elapsed_us / 1000;
}
