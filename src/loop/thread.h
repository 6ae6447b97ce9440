/* Work that may block for long, and so gets a thread of its own. */
#pragma once

#include <uv.h>

/* As uv_queue_work, whose few threads also write the audit log. */
int thread_queue_work(uv_loop_t *loop, uv_work_t *work, uv_work_cb run, uv_after_work_cb done);
