/* A container's usage. The guest reports it; where the daemon is on this host, the container's own
 * cgroups overrule that. */
#pragma once

#include "jail/cgroup/cgroup.h"

/* All zeros to begin with. */
struct container_usage {
    struct usage reported, seen;
    struct cgroup_parents cgroups;
    uint64_t first_cpu_us;
};

/* `facts` are those of `docker container inspect`. */
void container_usage_start(struct container_usage *gauge, const json_t *facts);
struct usage container_usage_read(struct container_usage *gauge);
void container_usage_free(struct container_usage *gauge);
