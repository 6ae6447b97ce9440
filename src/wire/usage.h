/* What a sandbox has used since it started. */
#pragma once

#include "base/buffer.h"

struct usage {
    uint64_t cpu_us, peak_memory_bytes, memory_kills;
    uint64_t pids_limit_hits, disk_limit_hits;    /* these only grow, by no set amount */
    uint64_t memory_bytes, disk_bytes, processes; /* now; threads count as processes */
};

/* The payload of FRAME_USAGE. */
struct span usage_write(const struct usage *usage);
/* Takes in a report, which cannot turn a total back. Returns false if it is malformed. */
bool usage_read(struct span payload, struct usage *usage);
