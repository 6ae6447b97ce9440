#include "base/command.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 10000
#define OUTPUT_MAX (64 * KIB)

char *command_find(const char *name)
{
    const char *variable = getenv("PATH");
    scoped_string folders = string_copy(variable ? variable : "/usr/local/bin:/usr/bin:/bin");
    char *state;
    for (char *dir = strtok_r(folders, ":", &state); dir; dir = strtok_r(NULL, ":", &state)) {
        scoped_string path = path_join(dir, name);
        struct stat status;
        if (dir[0] == '/' && !access(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode))
            return string_copy(path);
    }
    return NULL;
}

static int spawn(char *const argv[], int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int errnum = posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return errnum;
}

static bool collect(int fd, struct buffer *output)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    while (output->length < OUTPUT_MAX && TEMP_FAILURE_RETRY(poll(&readable, 1, PATIENCE_MS)) > 0) {
        if (fd_read_some(fd, output, 4 * KIB) <= 0)
            return true;
    }
    return false;
}

int command_output(char *const argv[], struct buffer *output, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot run %s", argv[0]);
    scoped_fd from_child = ends[0];
    pid_t pid;
    int errnum = spawn(argv, ends[1], &pid);
    close(ends[1]);
    if (errnum)
        return fail(err, errnum, "cannot run %s", argv[0]);
    if (!collect(from_child, output))
        kill(pid, SIGKILL);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail(err, errno, "cannot wait for %s", argv[0]);
    if (!WIFEXITED(status))
        return fail(err, 0, "%s did not finish", argv[0]);
    if (WEXITSTATUS(status))
        return fail(err, 0, "%s exited with %d", argv[0], WEXITSTATUS(status));
    return 0;
}
