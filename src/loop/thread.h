/* Runs blocking work on another thread. */
#pragma once

#include <stdbool.h>
#include <uv.h>

/* As uv_queue_work. Every run needs the few threads of libuv's pool, so work that `is_slow` gets a
 * thread of its own, and cannot hold them up. */
int thread_queue_work(uv_loop_t *loop, uv_work_t *work, bool is_slow, uv_work_cb run,
                      uv_after_work_cb done);
