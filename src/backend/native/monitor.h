/* Watches a running native sandbox from the host: answers its refused system calls, measures it,
 * and is its memory watchdog where no cgroup is. */
#pragma once

#include "backend/instance.h"
#include "jail/jail.h"
#include "loop/timer.h"
#include "loop/watch.h"

struct monitor {
    struct instance *instance;
    const struct jail *jail;
    uint64_t memory_bytes, pids;
    /* Private. */
    struct watch *refusals;
    struct timer *watchdog;
};

void monitor_start(struct monitor *monitor, uv_loop_t *loop);
void monitor_stop(struct monitor *monitor);
/* Brings the instance's usage up to date. */
void monitor_measure(struct monitor *monitor);
