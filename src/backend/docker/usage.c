#include "backend/docker/usage.h"

#include <sys/param.h>

/* Once the container has gone, the last figures stand. */
static void look(struct container_usage *gauge)
{
    for (size_t i = 0; i < gauge->cgroups.count; i++) {
        const struct cgroup_parent *cgroup = &gauge->cgroups.items[i];
        if (cgroup->controllers & CONTROLLER_MEMORY)
            cgroup->version->measure_memory(cgroup->dir, &gauge->seen);
        if (cgroup->controllers & CONTROLLER_CPU_TIME)
            cgroup->version->measure_cpu(cgroup->dir, &gauge->seen);
    }
}

void container_usage_start(struct container_usage *gauge, const json_t *facts)
{
    const char *id = json_string_value(json_object_get(facts, "Id"));
    json_int_t pid = json_integer_value(json_object_get(json_object_get(facts, "State"), "Pid"));
    if (id && id[0])
        cgroup_parents_of(&gauge->cgroups, (pid_t)pid, id);
    look(gauge);
    gauge->first_cpu_us = gauge->seen.cpu_us;
}

struct usage container_usage_read(struct container_usage *gauge)
{
    struct usage usage = gauge->reported;
    look(gauge);
    if (cgroup_parents_layer(&gauge->cgroups, CONTROLLER_CPU_TIME))
        usage.cpu_us = gauge->seen.cpu_us - gauge->first_cpu_us;
    if (cgroup_parents_layer(&gauge->cgroups, CONTROLLER_MEMORY)) {
        usage.memory_bytes = gauge->seen.memory_bytes;
        usage.peak_memory_bytes = gauge->seen.peak_memory_bytes;
        usage.memory_kills = MAX(usage.memory_kills, gauge->seen.memory_kills);
    }
    return usage;
}

void container_usage_free(struct container_usage *gauge)
{
    cgroup_parents_free(&gauge->cgroups);
}
