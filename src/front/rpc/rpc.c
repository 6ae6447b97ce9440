#include "front/rpc/rpc.h"

#include "base/fd.h"
#include "front/rpc/request.h"
#include "loop/signals.h"
#include "sandbox/pool/manager.h"
#include "service/owner.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define PROTOCOL_VERSION 1
#define READ_BYTES (256 * KIB)
/* After its input has ended, the caller has this long to read what is left. */
#define GRACE_MS 1000

struct rpc {
    struct rpc_connection connection;
    struct message_reader messages;
    struct watch *input; /* NULL once it has ended */
    struct watch *caller;
    struct signals *signals;
    struct timer *grace;
    bool is_grace_over;
};

static void leave_when_done(void *owner)
{
    struct rpc *rpc = owner;
    struct rpc_connection *connection = &rpc->connection;
    if (rpc->input || connection->by_id.count ||
        (connection->writer.queue.length && !rpc->is_grace_over))
        return;
    writer_finish(&connection->writer);
    signals_free(rpc->signals);
    timer_free(rpc->grace);
}

static void on_grace_over(void *owner)
{
    struct rpc *rpc = owner;
    rpc->is_grace_over = true;
    timer_set(rpc->grace, GRACE_MS, on_grace_over);
    leave_when_done(rpc);
}

/* The input ends when the caller does, however the caller ends. */
static void shut_down(void *owner, int signal_number)
{
    struct rpc *rpc = owner;
    struct rpc_connection *connection = &rpc->connection;
    if (!rpc->input)
        return;
    watch_free(rpc->input);
    watch_free(rpc->caller);
    rpc->input = NULL;
    const struct rpc_request *each;
    LIST_FOREACH (each, &connection->requests, link)
        operation_cancel(each->operation, signal_number);
    owner_close_pools(connection->principal.owner);
    service_stop(connection->service);
    owner_release(connection->principal.owner);
    timer_set(rpc->grace, GRACE_MS, on_grace_over);
    writer_flush(&connection->writer);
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
        bool ends = false;
        if (status < 0 || rpc_receive(&rpc->connection, &message, &ends, &err) < 0)
            rpc_send_error(&rpc->connection, ends ? json_object_get(message.header, "id") : NULL,
                           &err, 0);
    }
}

static void on_caller_gone(void *owner)
{
    shut_down(owner, SIGHUP);
}

int rpc_serve(int caller, struct error *err)
{
    static const struct owner_policy policy = {"rpc", "SDK", .names_sandboxes = true};
    const struct config config = {0};
    struct service service;
    if (service_init(&service, &config, err) < 0)
        return -1;
    uv_loop_t *loop = &service.engine.loop;
    struct principal principal = {RIGHT_RUN | RIGHT_WATCH | RIGHT_HOST,
                                  owner_new(&service, &policy)};
    struct rpc rpc = {.connection = {.service = &service, .principal = principal}};
    struct writer *writer = &rpc.connection.writer;
    pool_manager_open(&service.engine, false);
    writer_init(writer, loop, STDOUT_FILENO, leave_when_done, &rpc);
    rpc.input = watch_new(loop, STDIN_FILENO, UV_READABLE, on_input, &rpc);
    rpc.signals = signals_new(loop, shut_down, &rpc);
    rpc.grace = timer_new(loop, &rpc);
    watch_enable(rpc.input, true);
    if (caller >= 0) {
        rpc.caller = watch_new(loop, caller, UV_READABLE, on_caller_gone, &rpc);
        watch_enable(rpc.caller, true);
    }
    message_write(&writer->queue,
                  json_pack("{ss si ss}", "event", "hello", "protocol", PROTOCOL_VERSION, "version",
                            CLOCHE_VERSION),
                  NULL, 0);
    writer_flush(writer);
    service_run(&service);
    message_reader_free(&rpc.messages);
    return 0;
}
