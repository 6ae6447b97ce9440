/* Reports of usage, one after another. */
#include "harness.h"

#include "wire/usage.h"

void fuzz(struct span input)
{
    struct usage usage = {0};
    while (input.length) {
        struct usage before = usage, again = {0};
        if (!usage_read(span_take(&input, sizeof usage), &usage))
            require(same(usage_write(&usage), usage_write(&before)));
        require(usage.cpu_us >= before.cpu_us && usage.memory_kills >= before.memory_kills);
        require(usage.peak_memory_bytes >= before.peak_memory_bytes);
        require(usage.pids_limit_hits >= before.pids_limit_hits);
        require(usage.disk_limit_hits >= before.disk_limit_hits);
        require(usage_read(usage_write(&usage), &again));
        require(same(usage_write(&usage), usage_write(&again)));
    }
}
