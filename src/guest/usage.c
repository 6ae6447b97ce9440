#include "guest/usage.h"

#include "base/fd.h"
#include "os/procstat.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define TICK_NS 100000000
/* Requests that come closer together than this are a loop of tool calls, and must stay cheap. */
#define REQUEST_GAP_MS 10

/* Each in version 1, and in version 2. */
static const struct {
    size_t field;
    struct {
        const char *file, *key;
        uint64_t unit;
    } in[2];
} figures[] = {
    {offsetof(struct usage, cpu_us),
     {{"cpuacct/cpuacct.usage", "", 1000}, {"cpu.stat", "usage_usec ", 1}}},
    {offsetof(struct usage, memory_bytes),
     {{"memory/memory.usage_in_bytes", "", 1}, {"memory.current", "", 1}}},
    {offsetof(struct usage, peak_memory_bytes),
     {{"memory/memory.max_usage_in_bytes", "", 1}, {"memory.peak", "", 1}}},
    {offsetof(struct usage, memory_kills),
     {{"memory/memory.oom_control", "oom_kill ", 1}, {"memory.events", "oom_kill ", 1}}},
    {offsetof(struct usage, pids_limit_hits),
     {{"pids/pids.events", "max ", 1}, {"pids.events", "max ", 1}}},
    {offsetof(struct usage, processes), {{"pids/pids.current", "", 1}, {"pids.current", "", 1}}},
};

int usage_reporter_start(struct usage_reporter *meter, uint64_t pids_limit)
{
    const struct itimerspec period = {{0, TICK_NS}, {0, TICK_NS}};
    meter->pids_limit = pids_limit;
    meter->ticks = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return meter->ticks < 0 ? -1 : timerfd_settime(meter->ticks, 0, &period, NULL);
}

static void measure_cgroup(const struct usage_reporter *meter, struct usage *usage)
{
    for (size_t i = 0; i < COUNT(figures); i++) {
        const __typeof__(*figures[i].in) *place = &figures[i].in[meter->cgroup_version - 1];
        uint64_t number;
        if (file_read_number(meter->cgroup, place->file, place->key, &number) < 0)
            continue;
        number /= place->unit;
        memcpy((char *)usage + figures[i].field, &number, sizeof number);
    }
    usage->cpu_us -= MIN(meter->first_cpu_us, usage->cpu_us);
}

int usage_reporter_use_cgroup(struct usage_reporter *meter, const char *path)
{
    meter->cgroup = open(path, O_PATH | O_CLOEXEC);
    for (int version = 1; version <= 2; version++) {
        if (faccessat(meter->cgroup, figures[0].in[version - 1].file, R_OK, 0) == 0)
            meter->cgroup_version = version;
    }
    struct usage so_far = {0};
    if (meter->cgroup_version)
        measure_cgroup(meter, &so_far);
    meter->first_cpu_us = so_far.cpu_us; /* making the container is no run's time */
    return meter->cgroup_version;
}

static void measure_processes(const struct usage_reporter *meter, struct usage *usage)
{
    usage->cpu_us = usage->processes = 0;
    usage->memory_bytes = usage->disk_bytes;
    DIR *proc = opendir("/proc");
    for (const struct dirent *next; proc && (next = readdir(proc));) {
        scoped_string path = string_format("%s/stat", next->d_name);
        struct procstat stat;
        if (strtol(next->d_name, NULL, 10) > 0 && procstat_read(dirfd(proc), path, &stat)) {
            usage->cpu_us += stat.cpu_us;
            usage->processes += stat.threads;
            usage->memory_bytes += stat.resident_bytes;
        }
    }
    if (proc)
        closedir(proc);
    usage->pids_limit_hits += usage->processes > meter->pids_limit;
}

/* Each of these is a tmpfs of its own, unless it is a folder of the host. */
static void measure_disk(struct usage *usage)
{
    static const char *const folders[] = {GUEST_WORKSPACE, GUEST_HOME, "/tmp", "/dev/shm"};
    usage->disk_bytes = 0;
    for (size_t i = 0; i < COUNT(folders); i++) {
        struct statfs disk;
        if (statfs(folders[i], &disk) < 0 || disk.f_type != TMPFS_MAGIC)
            continue;
        usage->disk_limit_hits += !disk.f_bavail || (disk.f_files && !disk.f_ffree);
        usage->disk_bytes += (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    }
}

void usage_reporter_report(struct usage_reporter *meter, struct mux *mux)
{
    if (meter->ticks < 0)
        return;
    struct usage usage = meter->usage;
    measure_disk(&usage);
    if (meter->cgroup_version)
        measure_cgroup(meter, &usage);
    else
        measure_processes(meter, &usage);
    usage.processes -= usage.processes > 0; /* less the guest */
    usage.peak_memory_bytes = MAX(usage.peak_memory_bytes, usage.memory_bytes);
    if (memcmp(&usage, &meter->usage, sizeof usage) != 0)
        mux_control(mux, FRAME_USAGE, usage_write(&usage));
    meter->usage = usage;
}

void usage_reporter_tick(struct usage_reporter *meter, struct mux *mux)
{
    /* While the engine is not reading, reports must not pile up. */
    if (read(meter->ticks, &(uint64_t){0}, sizeof(uint64_t)) > 0 && mux->out->length < MIB)
        usage_reporter_report(meter, mux);
}

void usage_reporter_report_for_request(struct usage_reporter *meter, struct mux *mux)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    if (now_ms - meter->last_request_ms > REQUEST_GAP_MS)
        usage_reporter_report(meter, mux);
    meter->last_request_ms = now_ms;
}
