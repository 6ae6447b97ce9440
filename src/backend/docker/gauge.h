/* A container's usage. The guest reports it; where the daemon is on this host, the container's own
 * cgroups overrule that. */
#pragma once

#include "backend/native/cgroup.h"

/* All zeros to begin with. */
struct gauge {
    struct usage reported, seen;
    struct cgroup_homes cgroups;
    uint64_t first_cpu_us;
};

/* `facts` are those of `docker container inspect`. */
void gauge_start(struct gauge *gauge, const json_t *facts);
struct usage gauge_read(struct gauge *gauge);
void gauge_free(struct gauge *gauge);
