#include "sandbox/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* libuv aborts if it cannot make the first few descriptors of its first loop. */
static int check_room(int pipes)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int status = pipes > 1 ? check_room(pipes - 1) : 0;
    close(ends[0]);
    close(ends[1]);
    return status;
}

int engine_init(struct engine *engine, struct error *err)
{
    *engine = (struct engine){.file_jobs.loop = &engine->loop};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if the caller ignores it, children cannot be waited for */
    /* Each sandbox holds about ten descriptors. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    work_queue_init(&engine->reader, &engine->loop);
    int status = check_room(3);
    status = status < 0 ? status : uv_loop_init(&engine->loop);
    return status < 0 ? fail(err, -status, "cannot make an event loop") : 0;
}

const void *engine_host(struct engine *engine, enum backend_id id, struct error *err)
{
    if (!engine->hosts[id])
        engine->hosts[id] = backend_get(id)->prepare(err);
    return engine->hosts[id];
}

void engine_run(struct engine *engine)
{
    uv_run(&engine->loop, UV_RUN_DEFAULT);
    uv_loop_close(&engine->loop);
    for (enum backend_id id = 0; id < BACKEND_COUNT; id++) {
        if (engine->hosts[id])
            backend_get(id)->release(engine->hosts[id]);
    }
}
