#include "sandbox/run/deadlines.h"

#include "base/fd.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

#define CPU_CHECK_MIN_US 10000
#define FAILED_READINGS_MAX 100 /* about a second */

/* Brings `elapsed_us` up to now. */
static void update_elapsed(struct deadlines *deadlines, bool needs_cpu)
{
    uint64_t wall_us = uv_hrtime() / 1000;
    uint64_t cpu_us = needs_cpu ? guest_measure(deadlines->guest)->cpu_us : deadlines->last_cpu_us;
    double cores = deadlines->options->spec.cpu_cores;
    deadlines->elapsed_us += deadlines->is_paused
                                 ? (uint64_t)((double)(cpu_us - deadlines->last_cpu_us) / cores)
                                 : wall_us - deadlines->last_wall_us;
    deadlines->last_wall_us = wall_us;
    deadlines->last_cpu_us = cpu_us;
}

/* Not even every core of the host can use this much CPU time sooner. */
static uint64_t soonest_us(double cpu_us)
{
    return MAX((uint64_t)(cpu_us / get_nprocs()), CPU_CHECK_MIN_US);
}

static void check(void *owner)
{
    struct deadlines *deadlines = owner;
    const struct options *options = deadlines->options;
    uint64_t limit_us = options->timeout_ms * 1000, cpu_limit_us = options->cpu_timeout_ms * 1000;
    fd_take_shortage();
    update_elapsed(deadlines, deadlines->is_paused || cpu_limit_us);
    int shortage = fd_take_shortage();
    deadlines->failed_readings = shortage ? deadlines->failed_readings + 1 : 0;
    uint64_t cpu_us = deadlines->last_cpu_us - deadlines->first_cpu_us;
    if (cpu_limit_us && deadlines->failed_readings > FAILED_READINGS_MAX) {
        instance_note_unmeasured(deadlines->guest->instance, shortage);
        backend_get(options->backend)->kill(deadlines->guest->instance);
    } else if (cpu_limit_us && cpu_us >= cpu_limit_us) {
        deadlines->expired(deadlines->owner, STOP_CPU_TIMEOUT);
    } else if (deadlines->elapsed_us >= limit_us) {
        deadlines->expired(deadlines->owner, STOP_TIMEOUT);
    } else {
        uint64_t wait_us = limit_us - deadlines->elapsed_us;
        if (deadlines->is_paused)
            wait_us = soonest_us((double)wait_us * options->spec.cpu_cores);
        if (cpu_limit_us)
            wait_us = MIN(wait_us, soonest_us(shortage ? 0 : (double)(cpu_limit_us - cpu_us)));
        timer_set(deadlines->timer, wait_us / 1000 + 1, check);
    }
}

void deadlines_start(struct deadlines *deadlines, uint64_t cpu_us)
{
    deadlines->timer = timer_new(deadlines->guest->loop, deadlines);
    deadlines->first_cpu_us = deadlines->last_cpu_us = cpu_us;
    deadlines->last_wall_us = uv_hrtime() / 1000;
    timer_defer(deadlines->timer, check);
}

void deadlines_pause(struct deadlines *deadlines, bool is_paused)
{
    if (!deadlines->timer)
        return;
    update_elapsed(deadlines, true);
    deadlines->is_paused = is_paused;
    timer_defer(deadlines->timer, check);
}

void deadlines_stop(struct deadlines *deadlines)
{
    if (deadlines->timer)
        update_elapsed(deadlines, false);
    timer_free(deadlines->timer);
    deadlines->timer = NULL;
}

uint64_t deadlines_elapsed_ms(const struct deadlines *deadlines)
{
    return deadlines->elapsed_us / 1000;
}
