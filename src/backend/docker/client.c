#include "backend/docker/client.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* If the daemon is removing it already, it says so at once, and the container lingers. A daemon
 * that is away may find the container when it is back, so a fork goes on asking for an hour. */
#define REMOVE_AT_END_OF_INPUT \
    "read -r _; tries=0 pause=0; remove() { docker rm --force --volumes \"$0\"; }; " \
    "while [ $((tries += 1)) -lt 200 ]; do said=$(remove 2>&1) && exit; " \
    "case $said in *'in progress'*) sleep 0.02 ;; *) break ;; esac; done; " \
    "while [ $((pause += 1)) -le 85 ]; do sleep $pause; remove && exit; done &"

int reaper_start(struct reaper *reaper, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot make a pipe");
    scoped_fd input = ends[0];
    scoped_fd death_pipe = ends[1];
    struct id name = id_new("cloche");
    char *argv[] = {"/bin/sh", "-c", (REMOVE_AT_END_OF_INPUT), name.text, NULL};
    pid_t pid = command_start(argv, (int[]){input, -1, -1}, 3, true);
    if (pid < 0)
        return fail(err, errno, "cannot run %s", argv[0]);
    *reaper = (struct reaper){name, fd_take(&death_pipe), pid};
    return 0;
}

void reaper_trigger(struct reaper *reaper)
{
    if (reaper->pid)
        fd_close(&reaper->death_pipe);
}

void reaper_wait(struct reaper *reaper)
{
    reaper_trigger(reaper);
    if (reaper->pid)
        command_wait(reaper->pid, DOCKER_TIMEOUT_MS);
    reaper->pid = 0;
}
