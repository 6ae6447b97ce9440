#include "backend/native/monitor.h"

#include "backend/native/proc_usage.h"
#include "base/fd.h"
#include "jail/seccomp/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The watchdog looks again before a fast program could use up what is left. */
#define FAST_BYTES_PER_MS (4 * MIB)
#define INTERVAL_MIN_MS 5
#define INTERVAL_MAX_MS 50

static void note_refusal(struct strings *names, int number)
{
    const char *name = number >= 0 && number <= FILTER_LAST_CALL ? filter_call_names[number] : NULL;
    for (size_t i = 0; name && i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0)
            return;
    }
    if (name)
        strings_add(names, string_copy(name));
}

static void on_refused_call(void *owner)
{
    struct monitor *monitor = owner;
    struct pollfd state = {.fd = monitor->jail->seccomp_listener, .events = POLLIN};
    poll(&state, 1, 0);
    if (state.revents & POLLHUP)
        watch_enable(monitor->refusals, false);
    struct seccomp_notif call = {0};
    if (!(state.revents & POLLIN) ||
        ioctl(monitor->jail->seccomp_listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    note_refusal(&monitor->instance->refused_calls, call.data.nr);
    struct seccomp_notif_resp answer = {.id = call.id, .error = -EPERM};
    ioctl(monitor->jail->seccomp_listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static bool lacks(const struct monitor *monitor, enum controller controller)
{
    return !cgroup_parents_layer(monitor->jail->cgroup.parents, controller);
}

static bool needs_proc_usage(const struct monitor *monitor)
{
    return lacks(monitor, CONTROLLER_MEMORY) || lacks(monitor, CONTROLLER_CPU_TIME) ||
           lacks(monitor, CONTROLLER_PIDS);
}

/* Returns the bytes in the scratch tmpfs, which are memory too. */
static uint64_t measure_disk(struct monitor *monitor)
{
    struct statfs disk;
    if (fstatfs(monitor->jail->scratch, &disk) < 0)
        return 0;
    struct usage *usage = &monitor->instance->usage;
    usage->disk_limit_hits += !disk.f_bavail || !disk.f_ffree;
    return usage->disk_bytes = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
}

/* Fills in what no cgroup counts. */
static struct proc_usage measure_from_proc(struct monitor *monitor)
{
    struct usage *usage = &monitor->instance->usage;
    uint64_t disk_bytes = measure_disk(monitor);
    struct proc_usage measured = proc_usage_measure(monitor->jail->init.pid, false);
    if (lacks(monitor, CONTROLLER_MEMORY)) {
        if (measured.memory_bytes + disk_bytes > monitor->memory_bytes) {
            fd_close(&measured.largest);
            measured = proc_usage_measure(monitor->jail->init.pid, true);
        }
        measured.memory_bytes += disk_bytes;
        usage->memory_bytes = measured.memory_bytes;
        usage->peak_memory_bytes = MAX(usage->peak_memory_bytes, measured.memory_bytes);
    }
    if (lacks(monitor, CONTROLLER_CPU_TIME))
        usage->cpu_us = MAX(usage->cpu_us, measured.cpu_us);
    if (lacks(monitor, CONTROLLER_PIDS)) {
        usage->pids_limit_hits += measured.threads > monitor->pids;
        usage->processes = measured.threads - (measured.threads > 0); /* less the guest */
    }
    return measured;
}

static void on_watchdog(void *owner)
{
    struct monitor *monitor = owner;
    fd_take_shortage();
    struct proc_usage measured = measure_from_proc(monitor);
    scoped_fd largest = measured.largest;
    int shortage = fd_take_shortage();
    if (shortage) {
        instance_note_unmeasured(monitor->instance, shortage);
        jail_kill(monitor->jail);
        return;
    }
    uint64_t left = monitor->memory_bytes - MIN(measured.memory_bytes, monitor->memory_bytes);
    if (!left && syscall(SYS_pidfd_send_signal, largest, SIGKILL, NULL, 0) == 0)
        monitor->instance->usage.memory_kills++;
    uint64_t interval_ms = MIN(MAX(left / FAST_BYTES_PER_MS, INTERVAL_MIN_MS), INTERVAL_MAX_MS);
    timer_set(monitor->watchdog, interval_ms, on_watchdog);
}

void monitor_measure(struct monitor *monitor)
{
    cgroup_measure(&monitor->jail->cgroup, &monitor->instance->usage);
    if (needs_proc_usage(monitor)) {
        struct proc_usage measured = measure_from_proc(monitor);
        fd_close(&measured.largest);
    } else {
        measure_disk(monitor);
    }
}

void monitor_start(struct monitor *monitor, uv_loop_t *loop)
{
    monitor->instance->counts_exited_processes = !needs_proc_usage(monitor);
    if (monitor->jail->seccomp_listener >= 0) {
        monitor->refusals =
            watch_new(loop, monitor->jail->seccomp_listener, UV_READABLE, on_refused_call, monitor);
        watch_enable(monitor->refusals, true);
    }
    if (lacks(monitor, CONTROLLER_MEMORY)) {
        monitor->watchdog = timer_new(loop, monitor);
        timer_set(monitor->watchdog, INTERVAL_MIN_MS, on_watchdog);
    }
}

void monitor_stop(struct monitor *monitor)
{
    watch_free(monitor->refusals);
    monitor->refusals = NULL;
    timer_free(monitor->watchdog);
    monitor->watchdog = NULL;
}
