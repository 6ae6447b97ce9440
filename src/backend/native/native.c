#include "backend/native/native.h"

#include "backend/native/child.h"
#include "backend/native/diagnose.h"
#include "backend/native/host.h"
#include "backend/native/identity.h"
#include "backend/native/interpreter.h"
#include "backend/native/layout.h"
#include "backend/native/monitor.h"
#include "backend/native/node.h"
#include "backend/native/process.h"
#include "backend/native/shares.h"
#include "backend/seccomp/filter.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define NAMESPACES \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define BYTES_PER_INODE (4 * KIB)
#define SPARE_INODES 256
/* A cgroup counts the kernel memory behind each descriptor. The watchdog cannot. */
#define DESCRIPTORS_COUNTED 16384
#define DESCRIPTORS_UNCOUNTED 1024

struct native {
    struct instance instance;
    struct process guest;
    struct cgroup cgroup;
    struct monitor monitor;
};

static void launch_free(struct launch *launch)
{
    plan_free(&launch->plan);
    for (size_t i = 0; i < CGROUP_PLACES_MAX; i++)
        fd_close(&launch->cgroup_entries[i]);
    fd_close(&launch->control);
    fd_close(&launch->stream);
    free(launch->kept_fds);
}

static void choose_limits(struct launch *launch, const struct native_host *host,
                          const struct sandbox_spec *spec)
{
    bool counts_memory = cgroup_homes_layer(&host->cgroups, CONTROLLER_MEMORY);
    bool counts_pids = cgroup_homes_layer(&host->cgroups, CONTROLLER_PIDS);
    launch->lockdown = (struct lockdown){
        .plan = &launch->plan,
        .landlock_abi = host->landlock_abi,
        .filter_traits = counts_memory ? 0 : FILTER_NO_HIDDEN_MEMORY,
        .processes = counts_pids ? RLIM_INFINITY : spec->pids + 1,
        .descriptors = counts_memory ? DESCRIPTORS_COUNTED : DESCRIPTORS_UNCOUNTED,
    };
    snprintf(launch->scratch_bytes, sizeof launch->scratch_bytes, "%" PRIu64, spec->disk_bytes);
    snprintf(launch->scratch_inodes, sizeof launch->scratch_inodes, "%" PRIu64,
             spec->disk_bytes / BYTES_PER_INODE + SPARE_INODES);
}

static void keep_fd(struct launch *launch, int fd)
{
    launch->kept_fds = memory_resize(launch->kept_fds, launch->kept_count + 1, sizeof fd);
    launch->kept_fds[launch->kept_count++] = fd;
}

static void list_kept_fds(struct launch *launch)
{
    const int fds[] = {launch->control, launch->stream, launch->null, launch->guest};
    for (size_t i = 0; i < COUNT(fds); i++)
        keep_fd(launch, fds[i]);
    /* Kept so that nothing the child opens takes their numbers, until it replaces them. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        keep_fd(launch, fd);
    for (size_t i = 0; i < CGROUP_PLACES_MAX; i++)
        keep_fd(launch, launch->cgroup_entries[i]);
    for (size_t i = 0; i < launch->plan.count; i++) {
        if (launch->plan.steps[i].tree >= 0)
            keep_fd(launch, launch->plan.steps[i].tree);
    }
}

static int connect_pair(int type, int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

static int await_guest(struct native *native, int control, bool *has_proc, struct error *err)
{
    struct child_report report;
    int fds[FD_PASS_MAX];
    ssize_t got = fd_receive(control, &report, sizeof report, fds);
    native->monitor.scratch = fds[0];
    native->monitor.listener = fds[1];
    if (got != sizeof report)
        return fail(err, got < 0 ? errno : 0,
                    "the sandbox was killed while it started; is memory_limit too low?");
    if (report.failed_to || fd_receive(control, &report, sizeof report, fds) == sizeof report)
        return diagnose_child(&report, err);
    *has_proc = report.has_proc;
    return 0;
}

static int launch_guest(struct native *native, struct launch *launch,
                        const struct identity *identity, bool *has_proc, struct error *err)
{
    struct instance *instance = &native->instance;
    scoped_fd control = -1;
    if (connect_pair(SOCK_SEQPACKET, &control, &launch->control) < 0 ||
        connect_pair(SOCK_STREAM | SOCK_NONBLOCK, &instance->to_guest, &launch->stream) < 0 ||
        (instance->from_guest = fcntl(instance->to_guest, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail(err, errno, "cannot make the sandbox's stream");
    list_kept_fds(launch);
    pid_t pid = process_clone(&native->guest, NAMESPACES);
    if (pid == 0)
        child_run(launch);
    if (pid < 0)
        return diagnose_clone(errno, err);
    fd_close(&launch->control);

    /* If the whole host runs out of memory, let sandboxes go first. */
    scoped_string oom_score = string_format("/proc/%d/oom_score_adj", pid);
    file_write(AT_FDCWD, oom_score, "1000");
    if (identity_map(identity, pid, IDENTITY_INSIDE, IDENTITY_INSIDE) < 0)
        return diagnose_mapping(errno, identity->is_dedicated, err);
    if (fd_send(control, span_of("!"), NULL, 0) < 0)
        return fail(err, errno, "the sandbox ended while it started");
    return await_guest(native, control, has_proc, err);
}

static int build(struct native *native, const struct native_host *host,
                 const struct sandbox_spec *spec, struct error *err)
{
    scoped(launch_free) struct launch launch = {
        .cgroup_entries = {-1, -1, -1, -1},
        .control = -1,
        .stream = -1,
        .null = host->null,
        .guest = host->guest,
    };
    struct identity identity;
    layout_plan(&launch.plan, spec);
    choose_limits(&launch, host, spec);
    if (shares_plan(&launch.plan, spec, err) < 0 ||
        interpreter_plan(&launch.plan, spec, &native->instance, err) < 0 ||
        node_plan(&launch.plan, spec, err) < 0 || host_check(host, spec, err) < 0 ||
        identity_choose(&identity, err) < 0 ||
        identity_open_binds(&identity, &launch.plan, err) < 0 ||
        cgroup_create(&native->cgroup, &host->cgroups, spec, launch.cgroup_entries, err) < 0)
        return -1;
    launch.leaves_groups = identity.is_dedicated;

    bool has_proc = false;
    if (launch_guest(native, &launch, &identity, &has_proc, err) < 0)
        return -1;
    native->monitor.guest = native->guest.pid;
    native->instance.layers = host_layers(host, has_proc);
    if (!has_proc)
        strings_add(&native->instance.notes,
                    string_copy("/proc is absent, because the container that Cloche runs in masks "
                                "its own; --security-opt systempaths=unconfined brings it back."));
    return 0;
}

static void native_destroy(struct instance *instance)
{
    struct native *native = (struct native *)instance;
    process_end(&native->guest);
    fd_close(&native->monitor.scratch);
    fd_close(&native->monitor.listener);
    cgroup_remove(&native->cgroup);
    instance_clear(instance);
    free(native);
}

static struct instance *native_start(const void *host, const struct sandbox_spec *spec,
                                     struct error *err)
{
    struct native *native = memory_new(sizeof *native);
    native->instance.to_guest = native->instance.from_guest = native->guest.pidfd = -1;
    native->monitor = (struct monitor){
        .instance = &native->instance,
        .cgroup = &native->cgroup,
        .memory_bytes = spec->memory_bytes,
        .pids = spec->pids,
        .scratch = -1,
        .listener = -1,
    };
    if (build(native, host, spec, err) == 0)
        return &native->instance;
    native_destroy(&native->instance);
    return NULL;
}

static void *native_prepare(struct error *err)
{
    return host_new(err);
}

static void native_release(void *host)
{
    host_free(host);
}

static void native_watch(struct instance *instance, uv_loop_t *loop)
{
    monitor_start(&((struct native *)instance)->monitor, loop);
}

static void native_unwatch(struct instance *instance)
{
    monitor_stop(&((struct native *)instance)->monitor);
}

static void native_measure(struct instance *instance)
{
    monitor_measure(&((struct native *)instance)->monitor);
}

/* The kernel ends every process of a pid namespace along with its first. */
static void native_kill(struct instance *instance)
{
    process_kill(&((struct native *)instance)->guest);
}

const struct backend native_backend = {
    .name = "native",
    .prepare = native_prepare,
    .release = native_release,
    .start = native_start,
    .destroy = native_destroy,
    .watch = native_watch,
    .unwatch = native_unwatch,
    .measure = native_measure,
    .kill = native_kill,
};
