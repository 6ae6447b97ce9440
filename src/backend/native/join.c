#include "backend/native/join.h"

#include "backend/native/child.h"
#include "backend/native/process.h"
#include "base/fd.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns true in a new child of the guest. It takes three generations: the first enters the
 * namespaces, the second is born in the pid namespace, and the third is its orphan. The first two
 * borrow our memory, so that it is copied only once. */
// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
__attribute__((noinline)) static bool fork_into(int guest)
{
    pid_t first = vfork();
    if (first == 0) {
        pid_t second = setns(guest, CELL_NAMESPACES) < 0 ? -1 : vfork();
        if (second == 0 && fork() == 0)
            return true;
        if (second > 0)
            waitpid(second, NULL, 0);
        _exit(0);
    }
    if (first > 0)
        waitpid(first, NULL, 0);
    return false;
}
// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)

static bool join_cgroups(const int *fds)
{
    for (size_t i = JOIN_CGROUPS; i < JOIN_FDS; i++) {
        if (fds[i] >= 0 && write(fds[i], "0", 1) < 0)
            return false;
    }
    return setns(fds[JOIN_GUEST], CLONE_NEWCGROUP) == 0;
}

/* Nothing that the template had open stays, not even its /dev/null. */
static bool shed_descriptors(int reply)
{
    process_keep_fds(&reply, 1);
    return open("/dev/null", O_RDWR) == STDIN_FILENO && dup(STDIN_FILENO) == STDOUT_FILENO &&
           dup(STDIN_FILENO) == STDERR_FILENO;
}

static bool lock_down(struct join_request *request, int *listener)
{
    scoped(plan_free) struct plan plan = {0};
    for (const char *path = request->writable; *path; path += strlen(path) + 1)
        plan_add(&plan, STEP_SCRATCH, path, NULL, STEP_WRITABLE);
    request->lockdown.plan = &plan;
    return !lockdown_apply(&request->lockdown, listener);
}

static bool become_runner(struct join_request *request, const int *fds)
{
    scoped_fd reply = fds[JOIN_REPLY];
    scoped_fd listener = -1;
    if (!join_cgroups(fds) || !shed_descriptors(reply) || chdir(GUEST_WORKSPACE) < 0 ||
        !lock_down(request, &listener))
        return false;
    while (getppid() != 1)
        sched_yield();
    if (fd_send(reply, span_of("!"), &listener, listener >= 0) < 0)
        return false;
    fd_close(&listener);
    return read(reply, &(char){0}, 1) == 1;
}

int cloche_serve_forks(int control)
{
    if (fd_send(control, span_of(JOIN_READY), NULL, 0) < 0)
        return -1;
    for (;;) {
        struct join_request request;
        int fds[FD_PASS_MAX];
        if (fd_receive(control, &request, sizeof request, fds) <= 0)
            return -1;
        if (fork_into(fds[JOIN_GUEST])) {
            if (!become_runner(&request, fds))
                _exit(1);
            return request.for_turns;
        }
        for (size_t i = 0; i < FD_PASS_MAX; i++)
            fd_close(&fds[i]);
    }
}
