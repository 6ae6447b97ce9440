/* The engine: one event loop, and what its sandboxes share. */
#pragma once

#include "backend/backend.h"
#include "loop/file_jobs.h"
#include "loop/work_queue.h"
#include <sys/queue.h>

struct engine {
    uv_loop_t loop;
    struct file_jobs file_jobs;
    struct work_queue reader;   /* parses the programs' large requests */
    void *hosts[BACKEND_COUNT]; /* each back end's, once it has been used */
    LIST_HEAD(, folder_watch) folder_watches;
    struct pool_manager *pools; /* NULL unless a front has opened it */
};

int engine_init(struct engine *engine, struct error *err);
/* What the back end prepared, which is done on first use. NULL on failure. */
const void *engine_host(struct engine *engine, enum backend_id id, struct error *err);
/* Runs until no sandbox, timer or watch is left, and frees the engine. */
void engine_run(struct engine *engine);
