#include "front/http/routes.h"
#include "loop/timer.h"

#include <sys/param.h>

#define SHUTTING_DOWN "the server is shutting down"

/* A run that waits for a reviewer is as idle as an open sandbox, and holds nobody up. */
static bool has_room(const struct server *server)
{
    const struct settings *settings = server->settings;
    size_t idle = reviews_count_runs(&server->reviews);
    return server->queue.running < settings->max_runs + MIN(idle, settings->max_sandboxes);
}

static void admit(struct request *request)
{
    request->place.state = PLACE_RUNNING;
    request->server->queue.running++;
    request->place.serve(request);
}

static void step_out(struct queue *queue, struct request *request)
{
    TAILQ_REMOVE(&queue->line, request, place.others);
    queue->waiting--;
    request->place.state = PLACE_NONE;
}

static void advance(void *owner)
{
    struct server *server = owner;
    while (server->queue.waiting && has_room(server)) {
        struct request *request = TAILQ_FIRST(&server->queue.line);
        step_out(&server->queue, request);
        admit(request);
    }
}

void queue_wake(struct server *server)
{
    if (server->queue.timer)
        timer_set(server->queue.timer, 0, advance);
}

/* The clients of SandboxFusion try again on 504 alone. */
void queue_refuse(struct request *request, unsigned status, const char *why)
{
    request_refuse(request, request->route->serve == serve_run_code ? 504 : status,
                   "%s, so nothing was run; try again later", why);
}

void queue_enter(struct request *request, void (*serve)(struct request *request))
{
    struct server *server = request->server;
    struct queue *queue = &server->queue;
    request->place.serve = serve;
    if (server->phase != SERVER_SERVING) {
        queue_refuse(request, 503, SHUTTING_DOWN);
    } else if (!queue->waiting && has_room(server)) {
        admit(request);
    } else if (queue->waiting >= server->settings->max_queue) {
        queue_refuse(request, 429, "the server is busy and its queue is full");
    } else {
        request->place.state = PLACE_WAITING;
        TAILQ_INSERT_TAIL(&queue->line, request, place.others);
        queue->waiting++;
    }
}

void queue_leave(struct request *request)
{
    struct server *server = request->server;
    if (request->place.state == PLACE_WAITING)
        step_out(&server->queue, request);
    if (request->place.state == PLACE_RUNNING) {
        request->place.state = PLACE_NONE;
        server->queue.running--;
        queue_wake(server);
    }
}

void queue_turn_away(struct server *server)
{
    for (struct request *request; (request = TAILQ_FIRST(&server->queue.line));) {
        step_out(&server->queue, request);
        queue_refuse(request, 503, SHUTTING_DOWN);
    }
}

void queue_init(struct server *server)
{
    TAILQ_INIT(&server->queue.line);
    server->queue.timer = timer_new(&server->engine.loop, server);
}

void queue_close(struct queue *queue)
{
    timer_free(queue->timer);
    queue->timer = NULL;
}
