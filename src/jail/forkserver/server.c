#include "jail/forkserver/server.h"

#include "base/fd.h"
#include "jail/process.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* The child runs on this stack, and its fork jumps back to the template's own. */
static struct {
    _Alignas(16) char stack[256 * KIB];
    struct fork_request request;
    int fds[FD_PASS_MAX];
    bool child_has_answered;
    jmp_buf in_runner;
} fork_state;

static void read_steps(struct mount_plan *plan, const char *text, const char *end)
{
    *plan = (struct mount_plan){0};
    while (text < end) {
        const char *path = text + 2, *source = path + strlen(path) + 1;
        mount_plan_add(plan, (enum step_kind)text[0], path, *source ? source : NULL,
                       (unsigned)text[1]);
        text = source + strlen(source) + 1;
    }
}

static void receive_fds(int control, int *into, size_t count)
{
    int fds[FD_PASS_MAX];
    if (fd_receive(control, &(char){0}, 1, fds) != 1)
        _exit(1);
    memcpy(into, fds, count * sizeof *fds);
}

static int fork_runner(void)
{
    pid_t pid = fork();
    if (pid == 0)
        longjmp(fork_state.in_runner, 1);
    return pid;
}

static int run_child(void *unused)
{
    struct launch *launch = &fork_state.request.launch;
    int fds[FORK_LAUNCH_FDS];
    if (fd_send(fork_state.fds[FORK_SYNC_FD], span_of("!"), NULL, 0) < 0)
        _exit(1);
    fork_state.child_has_answered = true;
    launch->control = fork_state.fds[FORK_CONTROL_FD];
    receive_fds(launch->control, fds, COUNT(fds));
    receive_fds(launch->control, launch->cgroup_join_fds, COUNT(launch->cgroup_join_fds));
    for (size_t i = 0; i < launch->plan.count; i++) {
        struct mount_step *step = &launch->plan.steps[i];
        if (step->kind == STEP_BIND && !step->source)
            receive_fds(launch->control, &step->tree, 1);
    }
    launch->stream = fds[FORK_STREAM_FD];
    launch->stderr_fd = fds[FORK_STDERR_FD];
    launch->guest = fds[FORK_GUEST_FD];
    launch->argv = (struct strings){.items = (char *[]){"cloche-guest", NULL}};
    launch->lockdown.plan = &launch->plan;
    child_run_forked(launch, fds[FORK_PROC_FD], fork_runner);
}

/* Nothing that the template or the child had open stays, not even a /dev/null. */
static bool set_up_runner(void)
{
    scoped_fd sync_fd = fork_state.fds[FORK_SYNC_FD];
    process_keep_fds(&sync_fd, 1);
    return open("/dev/null", O_RDWR) == STDIN_FILENO && dup(STDIN_FILENO) == STDOUT_FILENO &&
           dup(STDIN_FILENO) == STDERR_FILENO && setsid() >= 0 && chdir(GUEST_WORKSPACE) == 0 &&
           fd_send(sync_fd, span_of("!"), NULL, 0) == 0 && read(sync_fd, &(char){0}, 1) == 1;
}

static int serve_request(int control)
{
    struct fork_request *request = &fork_state.request;
    struct mount_plan *plan = &request->launch.plan;
    ssize_t size = fd_receive(control, request, sizeof *request, fork_state.fds);
    if (size <= 0)
        return -1;
    read_steps(plan, request->steps, (char *)request + size);
    fork_state.child_has_answered = false;
    /* If this fails, the engine finds its sockets closed. */
    pid_t child = clone(run_child, fork_state.stack + sizeof fork_state.stack,
                        JAIL_NAMESPACES | CLONE_VM | CLONE_VFORK | CLONE_PARENT | SIGCHLD, NULL);
    if (child > 0 && !fork_state.child_has_answered)
        fd_send(fork_state.fds[FORK_SYNC_FD], (struct span){(char *)&child, sizeof child}, NULL, 0);
    for (size_t i = 0; i < plan->count; i++)
        plan->steps[i].tree = -1; /* a child that failed leaves the numbers of its own here */
    mount_plan_free(plan);
    for (size_t i = 0; i < FORK_REQUEST_FDS; i++)
        fd_close(&fork_state.fds[i]);
    return 0;
}

int cloche_serve_forks(int control)
{
    if (setjmp(fork_state.in_runner)) {
        if (!set_up_runner())
            _exit(1);
        return fork_state.request.for_turns;
    }
    if (fcntl(control, F_SETFD, FD_CLOEXEC) < 0 ||
        fd_send(control, span_of(FORKSERVER_READY), NULL, 0) < 0)
        return -1;
    while (serve_request(control) == 0)
        continue;
    return -1;
}
