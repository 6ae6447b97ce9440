#include "loop/thread.h"

#include "base/memory.h"

#include <stdlib.h>

struct errand {
    uv_thread_t thread;
    uv_async_t finished;
    uv_work_t *work;
    uv_work_cb run;
    uv_after_work_cb done;
};

static void free_errand(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_finished(uv_async_t *handle)
{
    struct errand *errand = handle->data;
    uv_thread_join(&errand->thread);
    uv_close((uv_handle_t *)handle, free_errand);
    errand->done(errand->work, 0);
}

static void run_errand(void *owner)
{
    struct errand *errand = owner;
    errand->run(errand->work);
    uv_async_send(&errand->finished);
}

int thread_queue_work(uv_loop_t *loop, uv_work_t *work, bool is_slow, uv_work_cb run,
                      uv_after_work_cb done)
{
    if (!is_slow)
        return uv_queue_work(loop, work, run, done);
    struct errand *errand = memory_new(sizeof *errand);
    *errand = (struct errand){.finished.data = errand, .work = work, .run = run, .done = done};
    uv_async_init(loop, &errand->finished, on_finished);
    if (uv_thread_create(&errand->thread, run_errand, errand) == 0)
        return 0;
    uv_close((uv_handle_t *)&errand->finished, free_errand);
    return uv_queue_work(loop, work, run, done);
}
