/* A container's usage. The guest reports it; where the daemon is on this host, the container's own
 * cgroups overrule that. */
#pragma once

#include "jail/cgroup/cgroup.h"

/* All zeros to begin with. */
struct container_usage {
    struct usage reported, measured;
    struct cgroup_parents cgroups;
    uint64_t first_cpu_us;
};

/* `inspected` is the output of `docker container inspect`. */
void container_usage_start(struct container_usage *source, const json_t *inspected);
struct usage container_usage_read(struct container_usage *source);
void container_usage_free(struct container_usage *source);
