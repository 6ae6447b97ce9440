#include "backend/docker/container.h"

#include "backend/handshake.h"
#include "base/fd.h"
#include "os/command.h"
#include "json/value.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* If the guest is killed for memory it cannot say so, and the container is gone at once. So the
 * daemon is asked, and the stream ends only after its answer, a line for each time. Where it was
 * we who killed it, nobody reads descriptor 3, and the first line there ends the script.
 * A daemon that never answered would hold the stream open, hence the time limit.
 * A client that fails may have made its container after the reaper looked for it. */
#define SCRIPT \
    "docker run --interactive --rm --sig-proxy=false --name=\"$0\" \"$@\"; " \
    "[ $? = 137 ] || exec docker rm --force --volumes \"$0\" >/dev/null 2>&1; " \
    "echo >&3 && exec timeout -s KILL 15 docker events --since=1 --until=-1s --format=. " \
    "--filter=container=\"$0\" --filter=event=oom >&3"
#define BYTES_PER_KILL 2
#define PAUSE_TIMEOUT_MS 15000

static int make_pipe(int *reading, int *writing)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    *reading = ends[0];
    *writing = ends[1];
    return 0;
}

static int start_client(struct container *container, const struct strings *arguments)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    container->stream = ends[0];
    scoped_fd stream = ends[1];
    scoped_fd stderr_fd = -1;
    scoped_fd oom_events = -1;
    if (fcntl(container->stream, F_SETFL, O_NONBLOCK) < 0 ||
        make_pipe(&container->stderr_fd, &stderr_fd) < 0 ||
        make_pipe(&container->oom_events, &oom_events) < 0)
        return -1;
    scoped_strings argv = {0};
    strings_add_each(&argv, "/bin/sh", "-c", (SCRIPT), container->reaper.name.text);
    strings_extend(&argv, arguments);
    pid_t pid = command_start(argv.items, (int[]){stream, stream, stderr_fd, oom_events}, 4, true);
    container->client = pid < 0 ? 0 : pid;
    return pid < 0 ? -1 : 0;
}

int container_start(struct container *container, const struct strings *arguments,
                    struct strings *handshake, struct error *err)
{
    container->stream = container->stderr_fd = container->oom_events = -1;
    if (reaper_start(&container->reaper, err) < 0)
        return -1;
    if (start_client(container, arguments) < 0)
        return fail(err, errno, "cannot run docker");
    return handshake_read(container->stream, container->stderr_fd, handshake, err);
}

json_t *container_inspect(const struct container *container, struct error *err)
{
    scoped_buffer text = {0};
    const char *name = container->reaper.name.text;
    if (docker_call(&text, err, "container", "inspect", "--format={{json .}}", name) < 0)
        return NULL;
    return value_parse(buffer_span(&text), err);
}

uint64_t container_memory_kills(struct container *container)
{
    int bytes = 0;
    ioctl(container->oom_events, FIONREAD, &bytes);
    return (uint64_t)bytes / BYTES_PER_KILL;
}

/* In a session of its own, since the terminal is stopping our process group. */
bool container_set_paused(struct container *container, bool is_paused)
{
    const char *argv[] = {"docker", is_paused ? "pause" : "unpause", container->reaper.name.text,
                          NULL};
    pid_t pid = command_start((char **)argv, (int[]){-1, -1, -1}, 3, true);
    return pid > 0 && command_wait(pid, PAUSE_TIMEOUT_MS) == 0;
}

void container_remove(struct container *container)
{
    if (!container->reaper.pid)
        return;
    fd_close(&container->oom_events);
    fd_close(&container->stderr_fd);
    fd_close(&container->stream);
    reaper_wait(&container->reaper);
    if (container->client)
        command_wait(container->client, DOCKER_TIMEOUT_MS);
    *container = (struct container){0};
}
