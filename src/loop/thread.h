/* Work that blocks. */
#pragma once

#include <stdbool.h>
#include <uv.h>

/* As uv_queue_work, whose few threads also write the audit log. So work that `is_slow` gets a
 * thread of its own. */
int thread_queue_work(uv_loop_t *loop, uv_work_t *work, bool is_slow, uv_work_cb run,
                      uv_after_work_cb done);
