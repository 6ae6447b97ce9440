#include "front/rpc/rpc.h"

#include "base/fd.h"
#include "front/rpc/peer.h"
#include "loop/signals.h"
#include "loop/timer.h"
#include "json/read.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PROTOCOL_VERSION 1
#define READ_BYTES (256 * KIB)
/* After its input has ended, a peer has this long to read what is left. */
#define FAREWELL_MS 1000

struct rpc {
    struct peer peer;
    struct message_reader messages;
    struct watch *input; /* NULL once it has ended */
    struct watch *caller;
    struct signals *signals;
    struct timer *farewell;
    bool out_of_patience;
};

static const struct {
    const char *name;
    int (*begin)(struct peer *peer, struct message *message, struct error *err);
} requests[] = {
    {"run", remote_run},
    {"check", remote_check},
    {"guard", remote_guard},
    {"open", remote_open},
    {"stats", remote_stats},
    {"interrupt", remote_interrupt},
    {"reset", remote_reset},
    {"close", remote_close},
    {"read", remote_file},
    {"write", remote_file},
    {"list", remote_file},
    {"ask", remote_ask},
    {"check_agent", remote_check_agent},
    {"carry", remote_carry},
    {"extract", remote_extract},
    {"stubs", remote_stubs},
    {"open_pool", remote_open_pool},
    {"count_pool", remote_count_pool},
    {"close_pool", remote_close_pool},
};

static struct exchange *find_exchange(struct peer *peer, const json_t *id)
{
    struct exchange *exchange = LIST_FIRST(&peer->exchanges);
    while (exchange && exchange->id != json_integer_value(id))
        exchange = LIST_NEXT(exchange, siblings);
    return exchange;
}

static int cancel(struct exchange *exchange, struct message *message, struct error *err)
{
    if (exchange->ops->cancel)
        exchange->ops->cancel(exchange, SIGINT);
    return 0;
}

/* `exchange` may be NULL, since a message can cross with the end of its request. */
static int follow_up(struct exchange *exchange, const char *name, struct message *message,
                     struct error *err)
{
    const struct exchange_ops ops = exchange ? *exchange->ops : (struct exchange_ops){0};
    const struct {
        const char *name;
        exchange_handler *handle;
    } handlers[] = {{"cancel", cancel}, {"reply", ops.reply}, {"ack", ops.ack}, {"data", ops.data}};
    for (size_t i = 0; i < COUNT(handlers); i++) {
        if (strcmp(name, handlers[i].name) == 0 && (handlers[i].handle || !exchange))
            return exchange ? handlers[i].handle(exchange, message, err) : 0;
    }
    return read_refuse(json_object_get(message->header, "op"), "an \"op\" that can be sent now",
                       err);
}

/* An error with an id ends that request. So `*about` is set only where none has that id. */
static int dispatch(struct peer *peer, struct message *message, const json_t **about,
                    struct error *err)
{
    const json_t *id = json_object_get(message->header, "id");
    const json_t *operation = json_object_get(message->header, "op");
    const char *name = json_is_string(operation) ? json_string_value(operation) : "";
    if (!json_is_integer(id))
        return fail_config(err, 0, "a message needs an \"id\", which is a whole number");
    struct exchange *exchange = find_exchange(peer, id);
    *about = exchange ? NULL : id;
    for (size_t i = 0; i < COUNT(requests); i++) {
        if (strcmp(name, requests[i].name) == 0)
            return exchange ? read_refuse(id, "a free id", err)
                            : requests[i].begin(peer, message, err);
    }
    return follow_up(exchange, name, message, err);
}

static void leave_when_done(void *owner)
{
    struct rpc *rpc = owner;
    if (rpc->input || !LIST_EMPTY(&rpc->peer.exchanges) ||
        (rpc->peer.writer.queue.length && !rpc->out_of_patience))
        return;
    writer_finish(&rpc->peer.writer);
    signals_free(rpc->signals);
    timer_free(rpc->farewell);
}

static void on_farewell_over(void *owner)
{
    struct rpc *rpc = owner;
    rpc->out_of_patience = true;
    timer_set(rpc->farewell, FAREWELL_MS, on_farewell_over);
    leave_when_done(rpc);
}

/* The input is the lifeline: it ends when the caller does, however the caller ends. */
static void shut_down(void *owner, int signal_number)
{
    struct rpc *rpc = owner;
    if (!rpc->input)
        return;
    watch_free(rpc->input);
    watch_free(rpc->caller);
    rpc->input = NULL;
    struct exchange *exchange;
    LIST_FOREACH(exchange, &rpc->peer.exchanges, siblings)
    {
        if (exchange->ops->cancel)
            exchange->ops->cancel(exchange, signal_number);
    }
    remote_close_all(&rpc->peer);
    remote_close_pools(&rpc->peer);
    pool_manager_close(rpc->peer.engine);
    timer_set(rpc->farewell, FAREWELL_MS, on_farewell_over);
    writer_flush(&rpc->peer.writer);
}

static void on_input(void *owner)
{
    struct rpc *rpc = owner;
    ssize_t got = fd_read_some(STDIN_FILENO, &rpc->messages.input, READ_BYTES);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        shut_down(rpc, SIGHUP);
        return;
    }
    struct message message;
    struct error err;
    for (int status; (status = message_next(&rpc->messages, &message, &err));) {
        const json_t *about = NULL;
        if (status < 0 || dispatch(&rpc->peer, &message, &about, &err) < 0)
            peer_send_error(&rpc->peer, about, &err);
    }
}

static void on_caller_gone(void *owner)
{
    shut_down(owner, SIGHUP);
}

void rpc_serve(struct engine *engine, int caller)
{
    struct rpc rpc = {.peer.engine = engine};
    pool_manager_open(engine, false);
    writer_init(&rpc.peer.writer, &engine->loop, STDOUT_FILENO, leave_when_done, &rpc);
    rpc.input = watch_new(&engine->loop, STDIN_FILENO, UV_READABLE, on_input, &rpc);
    rpc.signals = signals_new(&engine->loop, shut_down, &rpc);
    rpc.farewell = timer_new(&engine->loop, &rpc);
    watch_enable(rpc.input, true);
    if (caller >= 0) {
        rpc.caller = watch_new(&engine->loop, caller, UV_READABLE, on_caller_gone, &rpc);
        watch_enable(rpc.caller, true);
    }
    message_write(&rpc.peer.writer.queue,
                  json_pack("{ss si ss}", "event", "hello", "protocol", PROTOCOL_VERSION, "version",
                            CLOCHE_VERSION),
                  NULL, 0);
    writer_flush(&rpc.peer.writer);
    engine_run(engine);
    message_reader_free(&rpc.messages);
}
