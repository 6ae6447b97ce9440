#include "loop/thread.h"

#include "base/memory.h"

#include <stdlib.h>

struct thread_job {
    uv_thread_t thread;
    uv_async_t finished;
    uv_work_t *work;
    uv_work_cb run;
    uv_after_work_cb done;
};

static void free_job(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_finished(uv_async_t *handle)
{
    struct thread_job *job = handle->data;
    uv_thread_join(&job->thread);
    uv_close((uv_handle_t *)handle, free_job);
    job->done(job->work, 0);
}

static void run_job(void *owner)
{
    struct thread_job *job = owner;
    job->run(job->work);
    uv_async_send(&job->finished);
}

int thread_queue_work(uv_loop_t *loop, uv_work_t *work, bool is_slow, uv_work_cb run,
                      uv_after_work_cb done)
{
    if (!is_slow)
        return uv_queue_work(loop, work, run, done);
    struct thread_job *job = memory_new(sizeof *job);
    *job = (struct thread_job){.finished.data = job, .work = work, .run = run, .done = done};
    uv_async_init(loop, &job->finished, on_finished);
    if (uv_thread_create(&job->thread, run_job, job) == 0)
        return 0;
    uv_close((uv_handle_t *)&job->finished, free_job);
    return uv_queue_work(loop, work, run, done);
}
