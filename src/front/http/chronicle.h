/* The server's log: lines of JSON on standard output, the latest of which are also kept for
 * GET /v1/logs. A reader who falls behind loses lines, and never holds up the server. */
#pragma once

#include "loop/writer.h"
#include "json/value.h"

#include <sys/queue.h>

struct chronicle {
    uint64_t dropped; /* lines that standard output had no room for */
    /* Private. */
    struct writer output;
    struct timer *farewell; /* NULL once the output is finished */
    bool is_closing;
    struct buffer kept;
    LIST_HEAD(, follower) followers;
};

void chronicle_init(struct chronicle *chronicle, uv_loop_t *loop);
/* These take ownership of the maps. `extras` may be NULL, and is not for standard output. */
void chronicle_add(struct chronicle *chronicle, const char *event, json_t *fields);
void chronicle_add_with(struct chronicle *chronicle, const char *event, json_t *fields,
                        json_t *extras);
/* Lets the loop end, once what is left has been written or a moment has passed. */
void chronicle_close(struct chronicle *chronicle);
void chronicle_free(struct chronicle *chronicle);
