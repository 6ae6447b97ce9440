/* The server of `cloche serve`, and the parts that its routes share. */
#pragma once

#include "front/http/berths.h"
#include "front/http/board.h"
#include "front/http/booths.h"
#include "front/http/chronicle.h"
#include "front/http/listener.h"
#include "front/http/metrics.h"
#include "front/http/queue.h"
#include "front/http/reviews.h"
#include "front/http/settings.h"
#include "front/mcp/history.h"

struct server {
    const struct settings *settings;
    struct engine engine;
    struct listener *listener;
    LIST_HEAD(, request) requests;
    size_t body_bytes; /* that all requests hold */
    struct queue queue;
    struct berths berths;
    struct booths booths;
    struct board board;
    struct reviews reviews;
    struct history history;        /* for `resume` */
    LIST_HEAD(, attempt) attempts; /* the runs under way for /v1 */
    struct chronicle chronicle;
    struct metrics metrics;
    enum {
        SERVER_SERVING,
        SERVER_DRAINING,   /* it takes no new work */
        SERVER_CANCELLING, /* nor waits for the old */
    } phase;
    /* Private. */
    struct http_server *http;
    struct signals *signals;
    struct timer *ticker;
    uint64_t deadline_ms, refreshed_at_ms;
    struct invocation refresh;
};

/* Serves until a signal has come and the work has drained. */
int server_run(const struct settings *settings, struct error *err);
/* The operator's gate, with the reviewers as its approver unless it names another. It is left to
 * be finished. */
int server_apply_gate(struct server *server, struct gate_settings *gate, struct error *err);

static inline uint64_t server_now_ms(const struct server *server)
{
    return uv_now(&server->engine.loop);
}
