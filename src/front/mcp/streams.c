#include "front/mcp/streams.h"

#include "base/fd.h"
#include "loop/signals.h"
#include "loop/timer.h"
#include "loop/writer.h"
#include "sandbox/pool/manager.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
/* A client that leaves this much unread is not listened to until it catches up. */
#define BACKLOG_MAX (16 * MIB)
/* After its input has ended, a client has this long to read what is left. */
#define FAREWELL_MS 1000

struct streams {
    struct engine *engine;
    struct mcp_service *service;
    struct mcp_peer *peer; /* NULL once the client has gone */
    struct watch *input;
    struct buffer unread;
    struct message_buffer parcel;
    struct writer output;
    struct signals *signals;
    struct timer *farewell;
};

static void send_line(void *owner, const json_t *message, const json_t *about)
{
    struct streams *streams = owner;
    value_dump(message, &streams->output.queue);
    buffer_add_byte(&streams->output.queue, '\n');
    writer_flush(&streams->output);
}

static void leave(void *owner)
{
    struct streams *streams = owner;
    writer_finish(&streams->output);
    timer_free(streams->farewell);
}

static void shut_down(void *owner, int signal_number)
{
    struct streams *streams = owner;
    if (!streams->peer)
        return;
    watch_free(streams->input);
    mcp_peer_free(streams->peer);
    streams->peer = NULL;
    mcp_service_close(streams->service);
    pool_manager_close(streams->engine);
    signals_free(streams->signals);
    timer_set(streams->farewell, FAREWELL_MS, leave);
    writer_flush(&streams->output);
}

static void take_lines(struct streams *streams)
{
    struct span rest = buffer_span(&streams->unread);
    while (streams->output.queue.length <= BACKLOG_MAX &&
           message_buffer_add_line(&streams->parcel, &rest))
        mcp_peer_receive(streams->peer, &streams->parcel);
    buffer_consume(&streams->unread, streams->unread.length - rest.length);
    watch_enable(streams->input, !rest.length);
}

static void on_written(void *owner)
{
    struct streams *streams = owner;
    if (streams->peer && streams->output.errnum)
        shut_down(streams, 0);
    else if (streams->peer)
        take_lines(streams);
    else if (!streams->output.queue.length)
        leave(streams);
}

static void on_input(void *owner)
{
    struct streams *streams = owner;
    ssize_t got = fd_read_some(STDIN_FILENO, &streams->unread, READ_BYTES);
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN);
    if (has_ended)
        buffer_add_byte(&streams->unread, '\n');
    take_lines(streams);
    if (has_ended)
        shut_down(streams, 0);
}

void mcp_serve_stdio(struct engine *engine, struct mcp_service *service)
{
    struct streams streams = {
        .engine = engine, .service = service, .parcel.limit = MCP_MESSAGE_MAX};
    pool_manager_open(engine, true);
    streams.peer = mcp_peer_new(service, send_line, &streams);
    streams.input = watch_new(&engine->loop, STDIN_FILENO, UV_READABLE, on_input, &streams);
    streams.signals = signals_new(&engine->loop, shut_down, &streams);
    streams.farewell = timer_new(&engine->loop, &streams);
    writer_init(&streams.output, &engine->loop, STDOUT_FILENO, on_written, &streams);
    watch_enable(streams.input, true);
    engine_run(engine);
    buffer_free(&streams.unread);
    message_buffer_free(&streams.parcel);
}
