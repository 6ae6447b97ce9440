#include "backend/native/cell.h"

#include "backend/handshake.h"
#include "base/fd.h"
#include "jail/diagnose.h"
#include "jail/mount/base_fs.h"
#include "jail/mount/bind_mounts.h"
#include "jail/mount/rootfs.h"
#include "jail/seccomp/filter.h"
#include "jail/uid_map.h"
#include "runtime/node_find.h"
#include "runtime/python_find.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* A cgroup counts the kernel memory behind each descriptor. The watchdog cannot. */
#define DESCRIPTORS_COUNTED 16384
#define DESCRIPTORS_UNCOUNTED 1024

void *cell_new(size_t size)
{
    struct cell *cell = memory_new(size);
    cell->instance.to_guest = cell->instance.from_guest = cell->first.pidfd = -1;
    cell->monitor = (struct monitor){
        .instance = &cell->instance, .cgroup = &cell->cgroup, .scratch = -1, .listener = -1};
    return cell;
}

void launch_free(struct launch *launch)
{
    mount_plan_free(&launch->plan);
    for (size_t i = 0; i < CGROUP_PLACES_MAX; i++)
        fd_close(&launch->cgroup_entries[i]);
    fd_close(&launch->control);
    fd_close(&launch->stream);
    strings_free(&launch->argv);
    strings_free(&launch->env);
    free(launch->kept_fds);
}

void launch_init(struct launch *launch, const struct jail_host *host,
                 const struct sandbox_spec *spec)
{
    bool counts_memory = cgroup_parents_layer(&host->cgroups, CONTROLLER_MEMORY);
    bool counts_pids = cgroup_parents_layer(&host->cgroups, CONTROLLER_PIDS);
    *launch = (struct launch){
        .namespaces = JAIL_NAMESPACES,
        .inside_id = SANDBOX_UID,
        .has_network = spec->has_network,
        .cgroup_entries = {-1, -1, -1, -1},
        .control = -1,
        .stream = -1,
        .stderr_fd = host->null,
        .guest = spec->rootfs || spec->under_gvisor ? host->static_guest : host->guest,
    };
    strings_add(&launch->argv, string_copy("cloche-guest"));
    launch->lockdown = (struct lockdown){
        .plan = &launch->plan,
        .landlock_abi = host->landlock_abi,
        .filter_traits = counts_memory ? 0 : FILTER_NO_HIDDEN_MEMORY,
        .processes = counts_pids ? RLIM_INFINITY : spec->pids + 1,
        .descriptors = counts_memory ? DESCRIPTORS_COUNTED : DESCRIPTORS_UNCOUNTED,
    };
    snprintf(launch->scratch_bytes, sizeof launch->scratch_bytes, "%" PRIu64, spec->disk_bytes);
    snprintf(launch->scratch_inodes, sizeof launch->scratch_inodes, "%" PRIu64,
             spec_inode_count(spec));
}

int cell_plan(struct cell *cell, struct mount_plan *plan, const struct sandbox_spec *spec,
              struct strings *setup_steps, struct error *err)
{
    cell->instance.python_is_foreign = spec->rootfs != NULL;
    if (!spec->rootfs)
        base_fs_plan_host(plan);
    base_fs_plan(plan, spec);
    if (bind_mounts_plan(plan, spec, err) < 0)
        return -1;
    if (spec->rootfs) {
        int status = rootfs_plan(plan, spec, setup_steps, err);
        handshake_ask_python(setup_steps, spec);
        return status;
    }
    struct found_python python;
    if (python_plan(plan, spec, &python, err) < 0)
        return -1;
    cell->instance.python = python.path;
    cell->instance.why_no_python = python.why_none;
    cell->instance.python_is_writable = python.is_writable;
    return node_plan(plan, spec, err);
}

static void keep_fd(struct launch *launch, int fd)
{
    launch->kept_fds = memory_resize(launch->kept_fds, launch->kept_count + 1, sizeof fd);
    launch->kept_fds[launch->kept_count++] = fd;
}

static void list_kept_fds(struct launch *launch)
{
    const int fds[] = {launch->control, launch->stream, launch->stderr_fd, launch->guest};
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

int cell_prepare_launch(struct cell *cell, const struct jail_host *host, struct launch *launch,
                        const struct sandbox_spec *spec, int *control, struct error *err)
{
    struct instance *instance = &cell->instance;
    if (uid_map_open_binds(&cell->identity, &launch->plan, err) < 0 ||
        cgroup_create(&cell->cgroup, &host->cgroups, spec, launch->cgroup_entries, err) < 0)
        return -1;
    if (connect_pair(SOCK_SEQPACKET, control, &launch->control) < 0 ||
        connect_pair(launch->guest < 0 ? SOCK_SEQPACKET : SOCK_STREAM | SOCK_NONBLOCK,
                     &instance->to_guest, &launch->stream) < 0 ||
        (instance->from_guest = fcntl(instance->to_guest, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail(err, errno, "cannot make the sandbox's stream");
    cell->monitor.memory_bytes = spec->memory_bytes;
    cell->monitor.pids = spec->pids;
    return 0;
}

int cell_await_guest(struct cell *cell, const struct jail_host *host, int control,
                     struct child_report *report)
{
    int fds[FD_PASS_MAX];
    ssize_t got = fd_receive(control, report, sizeof *report, fds);
    cell->monitor.scratch = fds[0];
    cell->monitor.listener = fds[1];
    if (got != sizeof *report) {
        *report = (struct child_report){.errnum = got < 0 ? errno : 0};
        return -1;
    }
    if (report->failed_to || fd_receive(control, report, sizeof *report, fds) == sizeof *report)
        return -1;
    cell->has_proc = report->has_proc;
    cell->monitor.guest = cell->first.pid;
    cell->instance.layers = host_layers(host, cell->has_proc);
    return 0;
}

static int clone_child(struct cell *cell, struct launch *launch, int control, struct error *err)
{
    list_kept_fds(launch);
    pid_t pid = process_clone(&cell->first, launch->namespaces);
    if (pid == 0)
        child_run(launch);
    if (pid < 0)
        return diagnose_clone(errno, err);
    fd_close(&launch->control);
    fd_close(&launch->stream);

    process_make_expendable(pid);
    if (uid_map_write(&cell->identity, pid, launch->inside_id, launch->inside_id) < 0)
        return diagnose_mapping(errno, cell->identity.is_dedicated, err);
    if (fd_send(control, span_of("!"), NULL, 0) < 0)
        return fail(err, errno, "the sandbox ended while it started");
    return 0;
}

int cell_start(struct cell *cell, const struct jail_host *host, struct launch *launch,
               const struct sandbox_spec *spec, struct error *err)
{
    scoped_fd control = -1;
    if (host_check(host, spec, err) < 0 || uid_map_choose_user(&cell->identity, err) < 0 ||
        cell_prepare_launch(cell, host, launch, spec, &control, err) < 0)
        return -1;
    launch->leaves_groups = cell->identity.is_dedicated;
    if (clone_child(cell, launch, control, err) < 0)
        return -1;
    struct child_report report;
    if (cell_await_guest(cell, host, control, &report) == 0)
        return 0;
    if (report.failed_to)
        return diagnose_child(&report, err);
    return fail(err, report.errnum,
                "the sandbox was killed while it started; is memory_limit too low?");
}

int cell_await_greeting(struct cell *cell, int stderr_fd, const struct sandbox_spec *spec,
                        struct error *err)
{
    scoped_strings facts = {0};
    if (handshake_read(cell->instance.from_guest, stderr_fd, &facts, err) < 0)
        return -1;
    return handshake_apply(&facts, spec, &cell->instance, err);
}

void cell_destroy(struct instance *instance)
{
    struct cell *cell = (struct cell *)instance;
    process_end(&cell->first);
    fd_close(&cell->monitor.scratch);
    fd_close(&cell->monitor.listener);
    cgroup_remove(&cell->cgroup);
    instance_clear(instance);
    free(cell);
}

void *cell_prepare(struct error *err)
{
    return host_new(err);
}

void cell_release(void *host)
{
    host_free(host);
}

void cell_watch(struct instance *instance, uv_loop_t *loop)
{
    monitor_start(&((struct cell *)instance)->monitor, loop);
}

void cell_unwatch(struct instance *instance)
{
    monitor_stop(&((struct cell *)instance)->monitor);
}

void cell_measure(struct instance *instance)
{
    monitor_measure(&((struct cell *)instance)->monitor);
}

/* The kernel ends every process of a pid namespace along with its first. */
void cell_kill(struct instance *instance)
{
    process_kill(&((struct cell *)instance)->first);
}
