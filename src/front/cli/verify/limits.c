/* The checks of a sandbox's limits. One that would take long or much to reach is tried at a lower
 * value, and the finding says so. */
#include "base/units.h"
#include "front/cli/verify/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#define MEMORY_TRIED_MAX GIB
#define DISK_TRIED_MAX (256 * MIB)
#define OUTPUT_TRIED_MAX (8 * MIB)
#define PIDS_TRIED_MAX 256
#define TIMEOUT_TRIED_MAX_MS 1000
/* Each gVisor process takes this much, so that memory could run out before the count did. */
#define BYTES_PER_PROCESS (2 * MIB)
/* A quota is given for each period, and a run can begin and end within one. */
#define CPU_SLACK_MS 200

static const char *lower_to(uint64_t *limit, uint64_t most)
{
    bool is_lowered = *limit > most;
    *limit = MIN(*limit, most);
    return is_lowered ? " (tried in place of the higher limit)" : "";
}

static int try_up_to(struct check *check, const char *probe, uint64_t bound, const char *or_status)
{
    scoped_strings arguments = {0};
    strings_add(&arguments, string_format("%" PRIu64, bound));
    return check_try(check, probe, &arguments, or_status);
}

static bool has_status(const struct check *check, const char *status)
{
    return strcmp(probe_text(check->result, "status"), status) == 0;
}

static uint64_t printed_number(const struct check *check)
{
    return strtoull(probe_text(check->result, "stdout"), NULL, 10);
}

static const char *layer(const struct check *check, const char *key)
{
    return probe_text(json_object_get(check->result, "layers"), key);
}

static double usage(const struct check *check, const char *key)
{
    return value_number(json_object_get(json_object_get(check->result, "usage"), key));
}

int check_memory(struct check *check)
{
    struct sysinfo host;
    sysinfo(&host);
    uint64_t *limit = &check->options.spec.memory_bytes,
             all = (uint64_t)host.totalram * host.mem_unit;
    if (*limit >= all)
        return conclude(check, false, "%s is no limit on a host with %s",
                        units_format_bytes(*limit).text, units_format_bytes(all).text);
    const char *remark = lower_to(limit, MIN(MEMORY_TRIED_MAX, all / 4));
    struct size_text tried = units_format_bytes(*limit);
    uint64_t bound = *limit + 128 * MIB;
    if (try_up_to(check, "memory", bound, "memory") < 0)
        return -1;
    if (!has_status(check, "memory"))
        return conclude(check, false, "it took %s", units_format_bytes(bound).text);
    return conclude(check, true, "a hog was killed at %s, by %s%s", tried.text,
                    layer(check, "memory"), remark);
}

int check_processes(struct check *check)
{
    struct sandbox_spec *spec = &check->options.spec;
    const char *remark =
        lower_to(&spec->pids, MIN(PIDS_TRIED_MAX, spec->memory_bytes / BYTES_PER_PROCESS));
    uint64_t limit = spec->pids;
    if (try_up_to(check, "processes", limit + 8, NULL) < 0)
        return -1;
    uint64_t count = printed_number(check);
    return conclude(check, count && count <= limit, "it got %" PRIu64 " processes of %" PRIu64 "%s",
                    count, limit, remark);
}

int check_cpu(struct check *check)
{
    /* A limit shows only if the host has more to give. */
    uint64_t millicores = (uint64_t)(check->options.spec.cpu_cores * 1000);
    const char *remark = lower_to(&millicores, (uint64_t)get_nprocs() * 500);
    double cores = check->options.spec.cpu_cores = (double)millicores / 1000;
    if (try_up_to(check, "cpu", (uint64_t)ceil(cores * 2), NULL) < 0)
        return -1;
    if (strcmp(layer(check, "cpu"), "affinity") == 0)
        return conclude(check, false,
                        "only whole cores can be capped here; `cloche doctor` has the fix");
    double cpu_ms = usage(check, "cpu_ms"), wall_ms = usage(check, "wall_ms");
    return conclude(check, cpu_ms <= (wall_ms + CPU_SLACK_MS) * cores,
                    "busy processes got %.2f cores of %g%s", cpu_ms / wall_ms, cores, remark);
}

int check_disk(struct check *check)
{
    struct sandbox_spec *spec = &check->options.spec;
    options_finish(&check->options);
    /* Files are memory too. */
    const char *remark = lower_to(&spec->disk_bytes, MIN(DISK_TRIED_MAX, spec->memory_bytes / 2));
    uint64_t limit = spec->disk_bytes;
    if (try_up_to(check, "disk", limit + MIB, NULL) < 0)
        return -1;
    uint64_t bytes = printed_number(check);
    return conclude(check, bytes && bytes < limit + 64 * KIB, "it wrote %s of %s%s",
                    units_format_bytes(bytes).text, units_format_bytes(limit).text, remark);
}

int check_time(struct check *check)
{
    const char *remark = lower_to(&check->options.timeout_ms, TIMEOUT_TRIED_MAX_MS);
    double seconds = (double)check->options.timeout_ms / 1000;
    if (try_up_to(check, "sleep", 10, "timeout") < 0)
        return -1;
    bool held = has_status(check, "timeout");
    return conclude(check, held, "a sleeper was %sstopped after %g s%s", held ? "" : "not ",
                    seconds, remark);
}

int check_output(struct check *check)
{
    const char *remark = lower_to(&check->options.output_bytes, OUTPUT_TRIED_MAX);
    uint64_t limit = check->options.output_bytes, printed = limit + MIB;
    if (try_up_to(check, "print", printed, NULL) < 0)
        return -1;
    uint64_t kept = strlen(probe_text(check->result, "stdout"));
    return conclude(check, kept <= limit, "%s was kept of %s%s", units_format_bytes(kept).text,
                    units_format_bytes(printed).text, remark);
}
