#include "loop/work_queue.h"

#include "base/memory.h"
#include "loop/thread.h"

#include <time.h>

#define QUICK_BYTES_MAX (64 * KIB)
#define QUICK_CPU_MS 20

static void start_next(struct work_queue *serial);

static void run_chore(uv_work_t *work)
{
    const struct work_item *chore = ((struct work_queue *)work->data)->running;
    chore->run(chore->owner);
}

static void on_ran(uv_work_t *work, int status)
{
    struct work_queue *serial = work->data;
    const struct work_item *chore = serial->running;
    serial->running = NULL;
    chore->done(chore->owner);
    start_next(serial);
}

static void start_next(struct work_queue *serial)
{
    if (serial->running || TAILQ_EMPTY(&serial->waiting))
        return;
    serial->running = TAILQ_FIRST(&serial->waiting);
    TAILQ_REMOVE(&serial->waiting, serial->running, others);
    thread_queue_work(serial->loop, &serial->work, true, run_chore, on_ran);
}

void work_queue_init(struct work_queue *serial, uv_loop_t *loop)
{
    *serial = (struct work_queue){.loop = loop, .work.data = serial};
    TAILQ_INIT(&serial->waiting);
}

void work_queue_add(struct work_queue *serial, struct work_item *chore)
{
    TAILQ_INSERT_TAIL(&serial->waiting, chore, others);
    start_next(serial);
}

static int64_t thread_cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

bool work_queue_run_if_quick(const struct work_item *chore, uint64_t size, bool *has_been_slow)
{
    if (size > QUICK_BYTES_MAX || *has_been_slow)
        return false;
    int64_t began_ms = thread_cpu_ms();
    chore->run(chore->owner);
    *has_been_slow = thread_cpu_ms() - began_ms > QUICK_CPU_MS;
    return true;
}

bool work_queue_withdraw(struct work_queue *serial, struct work_item *chore)
{
    if (serial->running == chore)
        return false;
    TAILQ_REMOVE(&serial->waiting, chore, others);
    return true;
}
