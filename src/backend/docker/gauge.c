#include "backend/docker/gauge.h"

#include <sys/param.h>

/* Once the container has gone, the last figures stand. */
static void look(struct gauge *gauge)
{
    for (size_t i = 0; i < gauge->cgroups.count; i++) {
        const struct cgroup_home *cgroup = &gauge->cgroups.items[i];
        if (cgroup->controllers & CONTROLLER_MEMORY)
            cgroup->version->measure_memory(cgroup->dir, &gauge->seen);
        if (cgroup->controllers & CONTROLLER_CPU_TIME)
            cgroup->version->measure_cpu(cgroup->dir, &gauge->seen);
    }
}

void gauge_start(struct gauge *gauge, const json_t *facts)
{
    const char *id = json_string_value(json_object_get(facts, "Id"));
    json_int_t pid = json_integer_value(json_object_get(json_object_get(facts, "State"), "Pid"));
    if (id && id[0])
        cgroup_homes_of(&gauge->cgroups, (pid_t)pid, id);
    look(gauge);
    gauge->first_cpu_us = gauge->seen.cpu_us;
}

struct usage gauge_read(struct gauge *gauge)
{
    struct usage usage = gauge->reported;
    look(gauge);
    if (cgroup_homes_layer(&gauge->cgroups, CONTROLLER_CPU_TIME))
        usage.cpu_us = gauge->seen.cpu_us - gauge->first_cpu_us;
    if (cgroup_homes_layer(&gauge->cgroups, CONTROLLER_MEMORY)) {
        usage.memory_bytes = gauge->seen.memory_bytes;
        usage.peak_memory_bytes = gauge->seen.peak_memory_bytes;
        usage.memory_kills = MAX(usage.memory_kills, gauge->seen.memory_kills);
    }
    return usage;
}

void gauge_free(struct gauge *gauge)
{
    cgroup_homes_free(&gauge->cgroups);
}
