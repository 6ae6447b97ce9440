#include "guest/jobs.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A sandbox's pids start from 1. */
#define PROBED_PIDS 32768

static bool runner_has_worked(struct program *program)
{
    clockid_t clock;
    struct timespec used;
    if (!program->runner || clock_getcpuclockid(program->runner, &clock) != 0 ||
        clock_gettime(clock, &used) < 0)
        return false;
    uint64_t before_ns = program->runner_cpu_ns;
    program->runner_cpu_ns = (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    return program->runner_cpu_ns != before_ns;
}

/* For a sandbox that has no /proc. Unlike kill, tgkill tells a process from a thread. */
static bool probe_for_others(pid_t runner)
{
    for (pid_t pid = 2; pid < PROBED_PIDS; pid++) {
        if (pid != runner && syscall(SYS_tgkill, pid, pid, 0) == 0)
            return true;
    }
    return false;
}

static bool has_others(pid_t runner)
{
    scoped(process_snapshot_free) struct process_snapshot now = {0};
    if (!process_snapshot_take(&now) || (runner && !now.count))
        return probe_for_others(runner);
    for (size_t i = 0; i < now.count; i++) {
        if (now.entries[i].pid != runner && !process_is_dead(&now.entries[i]))
            return true;
    }
    return false;
}

bool jobs_exist(struct program *program)
{
    bool has_worked = runner_has_worked(program);
    return has_worked || has_others(program->runner);
}
