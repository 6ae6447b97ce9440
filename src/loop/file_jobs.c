#include "loop/file_jobs.h"

#include "base/memory.h"
#include "loop/thread.h"

#include <stdlib.h>
#include <sys/param.h>

struct lock_queue {
    TAILQ_HEAD(, file_job) waiting;
    uint64_t locked_ms; /* when one of its jobs last had the lock */
};

static void start_first(struct lock_queue *queue);

static void run_job(uv_work_t *work)
{
    struct file_job *job = work->data;
    job->run(job->owner, &job->wait);
}

static void on_waited(uv_work_t *work, int status)
{
    struct file_job *job = work->data;
    struct lock_queue *queue = map_get(&job->jobs->queues, span_of(job->path));
    TAILQ_REMOVE(&queue->waiting, job, link);
    if (!job->wait.has_timed_out)
        queue->locked_ms = uv_now(job->jobs->loop);
    if (TAILQ_EMPTY(&queue->waiting)) {
        map_remove(&job->jobs->queues, span_of(job->path), queue);
        free(queue);
    } else {
        start_first(queue);
    }
    job->done(job->owner);
}

/* Time in the queue counts against a job's patience only while the queue stands still. So the jobs
 * behind a stuck holder fail together, and those in a long queue that moves do not fail. */
static void start_first(struct lock_queue *queue)
{
    struct file_job *job = TAILQ_FIRST(&queue->waiting);
    uint64_t waited_ms = uv_now(job->jobs->loop) - MAX(job->queued_ms, queue->locked_ms);
    job->wait =
        (struct lock_wait){.patience_ms = LOCK_PATIENCE_MS - MIN(waited_ms, LOCK_PATIENCE_MS)};
    thread_queue_work(job->jobs->loop, &job->work, true, run_job, on_waited);
}

static void join_queue(struct file_job *job)
{
    struct lock_queue *queue = map_get(&job->jobs->queues, span_of(job->path));
    if (!queue) {
        queue = memory_new(sizeof *queue);
        TAILQ_INIT(&queue->waiting);
        map_set(&job->jobs->queues, span_of(job->path), queue);
    }
    job->queued_ms = uv_now(job->jobs->loop);
    TAILQ_INSERT_TAIL(&queue->waiting, job, link);
    if (TAILQ_FIRST(&queue->waiting) == job)
        start_first(queue);
}

static void on_tried(uv_work_t *work, int status)
{
    struct file_job *job = work->data;
    if (job->wait.has_timed_out)
        join_queue(job);
    else
        job->done(job->owner);
}

void file_job_start(struct file_jobs *jobs, struct file_job *job)
{
    job->jobs = jobs;
    job->work.data = job;
    job->wait = (struct lock_wait){0};
    uv_queue_work(jobs->loop, &job->work, run_job, on_tried);
}
