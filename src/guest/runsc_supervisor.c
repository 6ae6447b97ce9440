#include "guest/runsc_supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

void runsc_supervisor_run(char **command, struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    pid_t pid;
    errno = posix_spawn(&pid, command[0], NULL, NULL, command, environ);
    int child = errno ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd ends[] = {{STDIN_FILENO, POLLRDHUP, 0}, {child, POLLIN, 0}};
    if (child < 0 || TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1)) < 0)
        error_set(err, ERROR_SANDBOX, errno, "cannot run %s", command[0]);
    else
        error_set(err, ERROR_SANDBOX, 0, "%s has ended",
                  ends[0].revents ? "the stream" : command[0]);
}
