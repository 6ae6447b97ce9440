#include "backend/docker/client.h"

#include "base/fd.h"
#include "os/command.h"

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

int docker_feed(struct span input, int patience_ms, struct buffer *output, struct error *err,
                const char *const *words)
{
    scoped_buffer unwanted = {0};
    scoped_strings argv = {0};
    strings_add(&argv, string_copy("docker"));
    while (*words)
        strings_add(&argv, string_copy(*words++));
    return command_feed(argv.items, input, patience_ms, output ? output : &unwanted, err);
}

int reaper_start(struct reaper *reaper, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot make a pipe");
    scoped_fd input = ends[0];
    scoped_fd lifeline = ends[1];
    struct id name = id_new("cloche");
    char *argv[] = {"/bin/sh", "-c", (REMOVE_AT_END_OF_INPUT), name.text, NULL};
    pid_t pid = command_start(argv, (int[]){input, -1, -1}, 3, true);
    if (pid < 0)
        return fail(err, errno, "cannot run %s", argv[0]);
    *reaper = (struct reaper){name, fd_take(&lifeline), pid};
    return 0;
}

void reaper_cut(struct reaper *reaper)
{
    if (reaper->pid)
        fd_close(&reaper->lifeline);
}

void reaper_end(struct reaper *reaper)
{
    reaper_cut(reaper);
    if (reaper->pid)
        command_wait(reaper->pid, DOCKER_PATIENCE_MS);
    reaper->pid = 0;
}
