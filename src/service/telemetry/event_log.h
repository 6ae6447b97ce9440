/* A server's log: lines of JSON on a descriptor, the latest of which are also kept for the "logs"
 * operation. A reader who falls behind loses lines, and never holds up the server. */
#pragma once

#include "loop/timer.h"
#include "loop/writer.h"
#include "json/value.h"

#include <sys/queue.h>

struct event_log {
    uint64_t dropped; /* lines that the descriptor had no room for */
    /* Private. */
    struct writer output;
    struct timer *grace; /* NULL once the output is finished */
    bool is_closing;
    struct buffer kept;
    LIST_HEAD(, subscriber) subscribers;
    size_t subscriber_count;
};

void event_log_init(struct event_log *log, uv_loop_t *loop, int fd);
/* Takes ownership of the maps. `extras` may be NULL, and is not written to the descriptor. */
void event_log_add(struct event_log *log, const char *event, json_t *fields, json_t *extras);
/* Lets the loop end, once what is left has been written or a moment has passed. */
void event_log_close(struct event_log *log);
void event_log_free(struct event_log *log);
