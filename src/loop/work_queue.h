/* A queue for work that would stall the loop, and that takes too much memory to run in parallel.
 * Items run on another thread, one at a time, in the order in which they were added. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

struct work_item {
    void (*run)(void *owner);  /* on the other thread */
    void (*done)(void *owner); /* on the loop's */
    void *owner;
    TAILQ_ENTRY(work_item) link;
};

struct work_queue {
    uv_loop_t *loop;
    uv_work_t work;
    struct work_item *running;
    TAILQ_HEAD(, work_item) waiting;
};

void work_queue_init(struct work_queue *queue, uv_loop_t *loop);
/* `item` is borrowed until it is done or withdrawn. */
void work_queue_add(struct work_queue *queue, struct work_item *item);
/* Runs an item with `size` bytes of input on this thread, if that is likely to be quick, and
 * returns whether it did. Its `done` is not called. An item that turns out to be slow sets
 * `*has_been_slow`, and no later one is then run here: even a short input can take long to match
 * against a pattern. */
bool work_queue_run_if_quick(const struct work_item *item, uint64_t size, bool *has_been_slow);
/* Returns false if it has begun, and so will still be done. */
bool work_queue_withdraw(struct work_queue *queue, struct work_item *item);
