/* What /proc/PID/stat says of a process or thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct procstat {
    char state;
    pid_t parent, session;
    uint64_t threads, resident_bytes;
    uint64_t cpu_us;  /* with that of the children that it has waited for */
    uint64_t started; /* in ticks since boot */
};

/* Returns false, with all zeros, if it has gone. */
bool procstat_read(int dir, const char *path, struct procstat *stat);
