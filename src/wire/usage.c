#include "wire/usage.h"

#include <string.h>
#include <sys/param.h>

/* Far past any true figure, and small enough for JSON and for sums. */
#define FIGURE_MAX ((uint64_t)1 << 52)

struct span usage_write(const struct usage *usage)
{
    return (struct span){(const char *)usage, sizeof *usage};
}

bool usage_read(struct span payload, struct usage *usage)
{
    uint64_t figures[sizeof *usage / sizeof(uint64_t)];
    if (payload.length != sizeof figures)
        return false;
    memcpy(figures, payload.data, sizeof figures);
    for (size_t i = 0; i < COUNT(figures); i++) {
        if (figures[i] > FIGURE_MAX)
            return false;
    }
    struct usage before = *usage;
    memcpy(usage, figures, sizeof figures);
    usage->cpu_us = MAX(usage->cpu_us, before.cpu_us);
    usage->peak_memory_bytes = MAX(usage->peak_memory_bytes, before.peak_memory_bytes);
    usage->memory_kills = MAX(usage->memory_kills, before.memory_kills);
    usage->pids_limit_hits = MAX(usage->pids_limit_hits, before.pids_limit_hits);
    usage->disk_limit_hits = MAX(usage->disk_limit_hits, before.disk_limit_hits);
    return true;
}
