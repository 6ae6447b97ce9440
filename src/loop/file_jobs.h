/* Work on a file whose lock another process may hold, done off the loop.
 *
 * A job first runs in libuv's pool, where it does not wait for the lock: that pool has few threads,
 * and every run needs them. If the lock is taken, the job joins a queue for its file. Only the
 * first job of each queue waits, on a thread of its own. */
#pragma once

#include "base/map.h"
#include "os/locked_file.h"

#include <sys/queue.h>
#include <uv.h>

/* Set `loop`, and leave the rest zero. It holds no memory while no job waits. */
struct file_jobs {
    uv_loop_t *loop;
    struct map queues; /* by path */
};

struct file_job {
    const char *path;
    /* On another thread. It takes the lock with `wait`. If that times out, it may be run again. */
    void (*run)(void *owner, struct lock_wait *wait);
    /* On the loop, after the last run. It may free the job, or start it again. */
    void (*done)(void *owner);
    void *owner;
    /* Private. */
    struct file_jobs *jobs;
    uv_work_t work;
    struct lock_wait wait;
    uint64_t queued_ms;
    TAILQ_ENTRY(file_job) link;
};

/* `job` is borrowed until it is done. */
void file_job_start(struct file_jobs *jobs, struct file_job *job);
