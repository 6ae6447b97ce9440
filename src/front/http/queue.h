/* Requests that run code take turns, in the order in which they came. A turn lasts until the
 * request is gone, so that results which nobody reads cannot pile up. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

struct server;
struct request;

/* A request's. All zeros is outside the queue. */
struct place {
    TAILQ_ENTRY(request) others;
    void (*serve)(struct request *request);
    enum {
        PLACE_NONE,
        PLACE_WAITING,
        PLACE_RUNNING
    } state;
};

struct queue {
    size_t running, waiting;
    /* Private. */
    TAILQ_HEAD(, request) line;
    struct timer *timer;
};

void queue_init(struct server *server);
/* Calls `serve`, now or later, unless the request is refused or its client leaves. */
void queue_enter(struct request *request, void (*serve)(struct request *request));
void queue_leave(struct request *request);
/* There may be room now. */
void queue_wake(struct server *server);
/* Refuses a request that is worth sending again. */
void queue_refuse(struct request *request, unsigned status, const char *why);
/* Refuses all that wait. */
void queue_turn_away(struct server *server);
void queue_close(struct queue *queue);
