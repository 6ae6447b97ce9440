#include "backend/native/template.h"

#include "backend/kit.h"
#include "backend/native/cell.h"
#include "backend/native/inspect.h"
#include "backend/native/interpreter.h"
#include "backend/native/join.h"
#include "backend/native/layout.h"
#include "backend/native/native.h"
#include "base/fd.h"
#include "base/path.h"
#include "wire/frame.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LIBRARY KIT_FOLDER "/join.so"
#define IMPORT_PATIENCE_MS 120000
#define FORK_PATIENCE_MS 10000

struct template
{
    struct cell cell;
    const struct native_host *host;
    struct native_host without_cgroups; /* forks are charged for themselves once they have joined */
    struct nest nest;
};

static bool is_readable(int fd, int patience_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, patience_ms)) > 0;
}

/* The template lacks the mounts, so it must be that they make no difference to how Python starts.
 */
static bool mounts_bear_on_python(const struct sandbox_spec *spec, const struct launch *launch)
{
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count;
         mount++) {
        if (path_within(mount->guest, GUEST_HOME) ||
            path_within(mount->guest, GUEST_SHARED_PACKAGES))
            return true;
        for (const struct step *step = launch->plan.steps;
             step < launch->plan.steps + launch->plan.count; step++) {
            if (step->kind != STEP_SCRATCH &&
                (path_within(mount->guest, step->path) || path_within(step->path, mount->guest)))
                return true;
        }
    }
    return false;
}

static int plan_template(struct cell *cell, struct launch *launch, const struct sandbox_spec *spec,
                         struct error *err)
{
    struct instance *instance = &cell->instance;
    if (spec->rootfs)
        return fail(err, 0, "a rootfs may have another libc");
    layout_plan_host(&launch->plan);
    layout_plan(&launch->plan, spec);
    if (interpreter_plan(&launch->plan, spec, instance, err) < 0)
        return -1;
    if (!instance->python || instance->python_is_writable || mounts_bear_on_python(spec, launch))
        return fail(err, 0, "there is no interpreter, or a mount bears on it");
    plan_add_content(&launch->plan, LIBRARY, embedded_content(kit_join));
    strings_free(&launch->argv);
    strings_add(&launch->argv, string_copy(instance->python));
    strings_add(&launch->argv, string_copy(KIT_PYTHON "/_cloche_template.py"));
    strings_add(&launch->argv, string_copy(LIBRARY));
    launch->guest = -1;
    /* A process can enter only a pid namespace that is within its own. */
    launch->namespaces &= ~(unsigned long)CLONE_NEWPID;
    launch->has_network = false;
    launch->lockdown = (struct lockdown){
        .extent = LOCK_FOR_TEMPLATE, .processes = RLIM_INFINITY, .descriptors = RLIM_INFINITY};
    return 0;
}

static int await_imports(struct template *template, struct error *err)
{
    int control = template->cell.instance.from_guest;
    char message[sizeof JOIN_READY] = "";
    if (!is_readable(control, IMPORT_PATIENCE_MS) ||
        read(control, message, sizeof message - 1) < 0 || strcmp(message, JOIN_READY) != 0)
        return fail(err, 0, "its interpreter did not start, or an import failed");
    scoped_string path = string_format("/proc/%d/ns/user", template->cell.first.pid);
    template->nest = (struct nest){open(path, O_RDONLY | O_CLOEXEC), template->cell.identity};
    if (template->nest.namespace < 0)
        return fail(err, errno, "cannot open its user namespace");
    return inspect_template(template->cell.first.pid, err);
}

static void template_stop(struct template *template)
{
    fd_close(&template->nest.namespace);
    cell_destroy(&template->cell.instance);
}

static struct template *template_start(const void *host, const struct sandbox_spec *spec,
                                       template_environment *environment, const void *context,
                                       struct error *err)
{
    struct template *template = cell_new(sizeof *template);
    template->host = host;
    template->without_cgroups = *template->host;
    template->without_cgroups.cgroups.count = 0;
    template->nest.namespace = -1;
    struct sandbox_spec lenient = *spec;
    lenient.strict = false;
    scoped(launch_free) struct launch launch;
    launch_init(&launch, host, spec);
    if (plan_template(&template->cell, &launch, spec, err) == 0) {
        environment(context, &template->cell.instance, &launch.env);
        if (cell_start(&template->cell, &template->without_cgroups, &launch, &lenient, err) == 0 &&
            await_imports(template, err) == 0)
            return template;
    }
    template_stop(template);
    return NULL;
}

static int send_request(const struct template *template, const struct cell *cell,
                        const struct launch *launch, bool for_turns, int reply)
{
    scoped_buffer request = {0};
    struct join_request head = {.lockdown = launch->lockdown, .for_turns = for_turns};
    buffer_add(&request, (struct span){(char *)&head, offsetof(struct join_request, writable)});
    for (const struct step *step = launch->plan.steps;
         step < launch->plan.steps + launch->plan.count; step++) {
        if (step->flags & STEP_WRITABLE)
            buffer_add(&request, (struct span){step->path, strlen(step->path) + 1});
    }
    buffer_add_byte(&request, 0);
    int fds[JOIN_FDS] = {[JOIN_REPLY] = reply, [JOIN_GUEST] = cell->first.pidfd};
    memcpy(fds + JOIN_CGROUPS, launch->cgroup_entries, sizeof launch->cgroup_entries);
    errno = E2BIG;
    if (request.length > sizeof head)
        return -1;
    return fd_send(template->cell.instance.to_guest, buffer_span(&request), fds,
                   JOIN_CGROUPS + cell->cgroup.count);
}

/* Returns who has sent the message that is waiting, as the kernel has it. */
static pid_t peek_sender(int reply)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    struct ucred sender = {0};
    if (recvmsg(reply, &message, MSG_PEEK) == 1 && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, control.bytes + CMSG_LEN(0), sizeof sender);
    return sender.pid;
}

/* Returns the fork's pid, having taken its seccomp listener. */
static pid_t receive_fork(int reply, int *listener)
{
    pid_t pid = is_readable(reply, FORK_PATIENCE_MS) ? peek_sender(reply) : 0;
    int fds[FD_PASS_MAX];
    if (pid <= 0 || setsockopt(reply, SOL_SOCKET, SO_PASSCRED, &(int){0}, sizeof(int)) < 0 ||
        fd_receive(reply, &(char){0}, 1, fds) != 1)
        return -1;
    *listener = fds[0];
    return pid;
}

static int add_runner(const struct template *template, struct cell *cell,
                      const struct launch *launch, bool for_turns, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot make a socket");
    scoped_fd reply = ends[0];
    int sent = setsockopt(reply, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0
                   ? -1
                   : send_request(template, cell, launch, for_turns, ends[1]);
    close(ends[1]);
    pid_t pid = sent < 0 ? -1 : receive_fork(reply, &cell->monitor.listeners[1].fd);
    if (pid < 0)
        return fail(err, 0, "it made no fork");
    pid_t inside = inspect_fork(pid, cell->first.pid, err);
    if (inside < 0)
        return -1;
    scoped_buffer frame = {0};
    frame_write_number(&frame, FRAME_ADOPT, 0, (uint32_t)inside);
    if (fd_write_all(cell->instance.to_guest, buffer_span(&frame)) < 0 ||
        fd_send(reply, span_of("!"), NULL, 0) < 0)
        return fail(err, errno, "the sandbox ended while it started");
    return 0;
}

static struct instance *template_fork(const struct template *template,
                                      const struct sandbox_spec *spec, bool for_turns,
                                      struct error *err)
{
    struct cell *cell = cell_new(sizeof *cell);
    scoped(launch_free) struct launch launch;
    launch_init(&launch, template->host, spec);
    launch.nest = &template->nest;
    /* Commands are the guest's children, and so in another Landlock domain than the runner. */
    launch.lockdown.opens_sockets = for_turns && !spec->mount_count;
    if (native_build(cell, template->host, &launch, spec, err) == 0 &&
        add_runner(template, cell, &launch, for_turns, err) == 0)
        return &cell->instance;
    cell_destroy(&cell->instance);
    return NULL;
}

const struct template_ops native_templates = {template_start, template_fork, template_stop};
