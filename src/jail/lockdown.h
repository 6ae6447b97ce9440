/* What turns a process that holds every capability in its namespaces into a sandboxed one. */
#pragma once

#include "jail/mount/plan.h"

#include <sched.h>
#include <sys/resource.h>

struct lockdown {
    const struct mount_plan *plan;
    int landlock_abi;      /* 0 to go without */
    unsigned filter_flags; /* FILTER_NOTIFIES is added where the kernel takes it */
    rlim_t processes;      /* RLIM_INFINITY where a cgroup counts them */
    rlim_t descriptors;
    cpu_set_t cpus; /* those that it may use, with FILTER_FIXED_CPUS */
    enum {
        LOCK_ALL,
        LOCK_FOR_GVISOR,   /* which needs its capabilities to start, and then confines itself */
        LOCK_FOR_TEMPLATE, /* whose children must make namespaces and mounts */
    } level;
};

/* Makes only system calls. Returns NULL, or what could not be done, with errno set.
 * `*listener` gets the descriptor that reports refused calls, or -1. */
const char *lockdown_apply(const struct lockdown *lockdown, int *listener);
