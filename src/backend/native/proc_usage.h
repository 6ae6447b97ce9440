/* Counts a sandbox's processes through the host's /proc, where no cgroup does it. Processes can
 * come and go between two counts, so this guards against accidents and not against an adversary. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_usage {
    uint64_t threads, cpu_us, memory_bytes;
    int largest; /* the /proc folder of the program's largest process, or -1; for the caller to
                    close */
};

/* A quick count takes shared pages once for each process that maps them. An exact one divides them
 * up, and leaves out files, which the kernel can drop. */
struct proc_usage proc_usage_measure(pid_t guest, bool exact);
