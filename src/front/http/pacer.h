/* Reading a large body as fast as a client can send it takes a whole core. So while small requests
 * are being served, all large bodies together are read at a fixed rate. */
#pragma once

#include "http/server.h"
#include "loop/timer.h"

#include <sys/queue.h>

/* Kept with each request. All zeros is one that is not held. */
struct paced_body {
    LIST_ENTRY(paced_body) link;
    struct http_exchange *exchange; /* NULL unless it is held */
};

struct pacer {
    /* Private. */
    uv_loop_t *loop;
    struct timer *timer;
    LIST_HEAD(, paced_body) held;
    uint64_t contended_until_ms, bytes; /* the second counts from the start of this period */
};

void pacer_init(struct pacer *pacer, uv_loop_t *loop);
void pacer_free(struct pacer *pacer);
void pacer_note_small_request(struct pacer *pacer);
/* Counts bytes of a large body, and may stop reading it for a moment. */
void pacer_add(struct pacer *pacer, struct paced_body *body, struct http_exchange *exchange,
               size_t bytes);
/* For a request that has ended. */
void pacer_forget(struct paced_body *body);
