/* The seccomp filters, which generate.c compiles from table.c when Cloche is built. */
#pragma once

#include "base/buffer.h"

#include <linux/filter.h>

/* The newest call of Linux 5.15, the oldest kernel that Cloche supports. A later number gets
 * ENOSYS, as it would on that kernel, so that libc falls back. */
#define FILTER_LAST_CALL 448

/* A filter's index is a sum of these. */
enum filter_flag {
    FILTER_NOTIFIES = 1,         /* a refused call is reported to a listener, which answers it */
    FILTER_NO_HIDDEN_MEMORY = 2, /* refuses memory that a watchdog could not count */
    FILTER_FIXED_CPUS = 4,       /* affinity is all that limits the CPU, so it must stay */
    FILTER_NO_FALLOCATE = 8,     /* which could fill a host's disk before a watchdog saw it */
    FILTER_COUNT = 16,
};

extern const struct sock_fprog filter_programs[FILTER_COUNT];

static inline struct span filter_bytes(unsigned flags)
{
    const struct sock_fprog *program = &filter_programs[flags];
    return (struct span){(const char *)program->filter, program->len * sizeof *program->filter};
}

/* NULL for a number that no call has. */
extern const char *const filter_call_names[FILTER_LAST_CALL + 1];
