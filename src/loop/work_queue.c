#include "loop/work_queue.h"

#include "base/memory.h"
#include "loop/thread.h"

#include <time.h>

#define QUICK_BYTES_MAX (64 * KIB)
#define QUICK_CPU_MS 20

static void start_next(struct work_queue *queue);

static void run_item(uv_work_t *work)
{
    const struct work_item *item = ((struct work_queue *)work->data)->running;
    item->run(item->owner);
}

static void on_ran(uv_work_t *work, int status)
{
    struct work_queue *queue = work->data;
    const struct work_item *item = queue->running;
    queue->running = NULL;
    item->done(item->owner);
    start_next(queue);
}

static void start_next(struct work_queue *queue)
{
    if (queue->running || TAILQ_EMPTY(&queue->waiting))
        return;
    queue->running = TAILQ_FIRST(&queue->waiting);
    TAILQ_REMOVE(&queue->waiting, queue->running, link);
    thread_queue_work(queue->loop, &queue->work, true, run_item, on_ran);
}

void work_queue_init(struct work_queue *queue, uv_loop_t *loop)
{
    *queue = (struct work_queue){.loop = loop, .work.data = queue};
    TAILQ_INIT(&queue->waiting);
}

void work_queue_add(struct work_queue *queue, struct work_item *item)
{
    TAILQ_INSERT_TAIL(&queue->waiting, item, link);
    start_next(queue);
}

static int64_t thread_cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

bool work_queue_run_if_quick(const struct work_item *item, uint64_t size, bool *has_been_slow)
{
    if (size > QUICK_BYTES_MAX || *has_been_slow)
        return false;
    int64_t began_ms = thread_cpu_ms();
    item->run(item->owner);
    *has_been_slow = thread_cpu_ms() - began_ms > QUICK_CPU_MS;
    return true;
}

bool work_queue_withdraw(struct work_queue *queue, struct work_item *item)
{
    if (queue->running == item)
        return false;
    TAILQ_REMOVE(&queue->waiting, item, link);
    return true;
}
