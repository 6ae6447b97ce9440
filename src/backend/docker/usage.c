#include "backend/docker/usage.h"

#include <sys/param.h>

/* Once the container has gone, the last figures stand. */
static void read_cgroups(struct container_usage *source)
{
    for (size_t i = 0; i < source->cgroups.count; i++) {
        const struct cgroup_parent *cgroup = &source->cgroups.items[i];
        if (cgroup->controllers & CONTROLLER_MEMORY)
            cgroup->version->measure_memory(cgroup->dir, &source->measured);
        if (cgroup->controllers & CONTROLLER_CPU_TIME)
            cgroup->version->measure_cpu(cgroup->dir, &source->measured);
    }
}

void container_usage_start(struct container_usage *source, const json_t *inspected)
{
    const char *id = json_string_value(json_object_get(inspected, "Id"));
    json_int_t pid =
        json_integer_value(json_object_get(json_object_get(inspected, "State"), "Pid"));
    if (id && id[0])
        cgroup_parents_of(&source->cgroups, (pid_t)pid, id);
    read_cgroups(source);
    source->first_cpu_us = source->measured.cpu_us;
}

struct usage container_usage_read(struct container_usage *source)
{
    struct usage usage = source->reported;
    read_cgroups(source);
    if (cgroup_parents_layer(&source->cgroups, CONTROLLER_CPU_TIME))
        usage.cpu_us = source->measured.cpu_us - source->first_cpu_us;
    if (cgroup_parents_layer(&source->cgroups, CONTROLLER_MEMORY)) {
        usage.memory_bytes = source->measured.memory_bytes;
        usage.peak_memory_bytes = source->measured.peak_memory_bytes;
        usage.memory_kills = MAX(usage.memory_kills, source->measured.memory_kills);
    }
    return usage;
}

void container_usage_free(struct container_usage *source)
{
    cgroup_parents_free(&source->cgroups);
}
