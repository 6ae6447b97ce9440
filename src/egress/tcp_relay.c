#include "egress/tcp_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static bool has_unsent(const struct pump *pump)
{
    return pump->sending.length || pump->waiting.length;
}

/* What is being sent stays where it is, as a tunnel requires. */
static void send_some(struct pump *pump)
{
    while (has_unsent(pump)) {
        if (!pump->sending.length) {
            struct buffer emptied = pump->sending;
            pump->sending = pump->waiting;
            pump->waiting = emptied;
        }
        struct span bytes = buffer_span(&pump->sending);
        ssize_t sent = pump->tunnel ? http_tunnel_write(pump->tunnel, bytes)
                                    : write(pump->fd, bytes.data, bytes.length);
        if (!sent || (sent < 0 && errno == EAGAIN))
            return;
        /* The server may have said why before it stopped listening, so reading goes on. */
        pump->server_is_deaf |= sent < 0;
        size_t done = sent < 0 ? bytes.length : (size_t)sent;
        pump->bytes_sent += sent < 0 ? 0 : done;
        buffer_consume(&pump->sending, done);
        if (pump->channel)
            channel_consumed(pump->channel, done);
    }
    if (pump->program_has_ended && !pump->has_shut_down)
        shutdown(pump->fd, SHUT_WR);
    pump->has_shut_down = pump->program_has_ended;
}

static bool wants_to_receive(const struct pump *pump)
{
    return pump->channel && pump->channel->credit && !pump->server_has_ended;
}

static void end_receiving(struct pump *pump, bool has_failed)
{
    pump->server_has_ended = true;
    pump->was_reset = has_failed && !pump->program_has_ended;
    pump->is_over = has_failed || pump->ends_in_reset;
    if (!pump->is_over)
        channel_end(pump->channel);
}

static void receive_some(struct pump *pump)
{
    char bytes[CHANNEL_WINDOW / 2];
    while (wants_to_receive(pump)) {
        size_t most = MIN(sizeof bytes, pump->channel->credit);
        ssize_t got = pump->tunnel ? http_tunnel_read(pump->tunnel, bytes, most)
                                   : read(pump->fd, bytes, most);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            end_receiving(pump, got < 0 || pump->server_is_deaf);
            return;
        }
        pump->bytes_received += (size_t)got;
        channel_send(pump->channel, (struct span){bytes, (size_t)got});
    }
}

static void on_ready(uv_poll_t *handle, int status, int events);

static void move(struct pump *pump)
{
    if (pump->poll) {
        send_some(pump);
        receive_some(pump);
        int events =
            (wants_to_receive(pump) ? UV_READABLE : 0) | (has_unsent(pump) ? UV_WRITABLE : 0);
        if (events != pump->events)
            uv_poll_start(pump->poll, pump->events = events, on_ready);
    }
    pump->is_over |= pump->is_abandoned || (!pump->channel && !has_unsent(pump)) ||
                     (pump->server_is_deaf && pump->server_has_ended);
    pump->changed(pump->owner);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct pump *pump = handle->data;
    if (status < 0)
        pump->events = 0; /* libuv has stopped watching */
    move(pump);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct pump *pump = channel->owner;
    buffer_add(&pump->waiting, bytes);
    move(pump);
}

static void on_end(struct channel *channel)
{
    struct pump *pump = channel->owner;
    pump->program_has_ended = true;
    move(pump);
}

static void on_credit(struct channel *channel)
{
    move(channel->owner);
}

static void on_closed(struct channel *channel, int errnum)
{
    struct pump *pump = channel->owner;
    pump->channel = NULL;
    pump->program_has_ended = true;
    pump->is_abandoned = errnum != 0;
    move(pump);
}

void pump_init(struct pump *pump, struct channel *channel, pump_callback *changed, void *owner)
{
    static const struct channel_ops ops = {on_data, on_end, on_credit, on_closed};
    *pump = (struct pump){.channel = channel, .changed = changed, .owner = owner};
    channel->ops = &ops;
    channel->owner = pump;
}

void pump_start(struct pump *pump, uv_loop_t *loop, int fd, struct http_tunnel *tunnel)
{
    uv_poll_t *poll = memory_new(sizeof *poll);
    if (uv_poll_init_socket(loop, poll, fd) == 0) {
        poll->data = pump;
        pump->poll = poll;
    } else {
        free(poll);
        pump->is_over = pump->was_reset = true;
    }
    pump->fd = fd;
    pump->tunnel = tunnel;
    move(pump);
}

bool pump_has_delivered(const struct pump *pump)
{
    return pump->has_shut_down;
}

static void free_poll(uv_handle_t *handle)
{
    free(handle);
}

void pump_finish(struct pump *pump)
{
    if (pump->channel)
        channel_close(pump->channel, ECONNRESET);
    if (pump->poll)
        uv_close((uv_handle_t *)pump->poll, free_poll);
    buffer_free(&pump->waiting);
    buffer_free(&pump->sending);
}
