#include "egress/tcp_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static bool has_unsent(const struct tcp_relay *relay)
{
    return relay->sending.length || relay->waiting.length;
}

/* What is being sent stays where it is, as a tunnel requires. */
static void send_some(struct tcp_relay *relay)
{
    while (has_unsent(relay)) {
        if (!relay->sending.length) {
            struct buffer emptied = relay->sending;
            relay->sending = relay->waiting;
            relay->waiting = emptied;
        }
        struct span bytes = buffer_span(&relay->sending);
        ssize_t sent = relay->tunnel ? http_tunnel_write(relay->tunnel, bytes)
                                     : write(relay->fd, bytes.data, bytes.length);
        if (!sent || (sent < 0 && errno == EAGAIN))
            return;
        /* The server may have said why before it stopped listening, so reading goes on. */
        relay->server_stopped_reading |= sent < 0;
        size_t done = sent < 0 ? bytes.length : (size_t)sent;
        relay->bytes_sent += sent < 0 ? 0 : done;
        buffer_consume(&relay->sending, done);
        if (relay->channel)
            channel_consumed(relay->channel, done);
    }
    if (relay->program_has_ended && !relay->has_delivered)
        shutdown(relay->fd, SHUT_WR);
    relay->has_delivered = relay->program_has_ended;
}

static bool wants_to_receive(const struct tcp_relay *relay)
{
    return relay->channel && relay->channel->credit && !relay->server_has_ended;
}

static void end_receiving(struct tcp_relay *relay, bool has_failed)
{
    relay->server_has_ended = true;
    relay->was_reset = has_failed && !relay->program_has_ended;
    relay->is_over = has_failed || relay->ends_in_reset;
    if (!relay->is_over)
        channel_end(relay->channel);
}

static void receive_some(struct tcp_relay *relay)
{
    char bytes[CHANNEL_WINDOW / 2];
    while (wants_to_receive(relay)) {
        size_t most = MIN(sizeof bytes, relay->channel->credit);
        ssize_t got = relay->tunnel ? http_tunnel_read(relay->tunnel, bytes, most)
                                    : read(relay->fd, bytes, most);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            end_receiving(relay, got < 0 || relay->server_stopped_reading);
            return;
        }
        relay->bytes_received += (size_t)got;
        channel_send(relay->channel, (struct span){bytes, (size_t)got});
    }
}

static void on_ready(uv_poll_t *handle, int status, int events);

static void relay_bytes(struct tcp_relay *relay)
{
    if (relay->poll) {
        send_some(relay);
        receive_some(relay);
        int events =
            (wants_to_receive(relay) ? UV_READABLE : 0) | (has_unsent(relay) ? UV_WRITABLE : 0);
        if (events != relay->events)
            uv_poll_start(relay->poll, relay->events = events, on_ready);
    }
    relay->is_over |= relay->is_abandoned || (!relay->channel && !has_unsent(relay)) ||
                      (relay->server_stopped_reading && relay->server_has_ended);
    relay->changed(relay->owner);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct tcp_relay *relay = handle->data;
    if (status < 0)
        relay->events = 0; /* libuv has stopped watching */
    relay_bytes(relay);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct tcp_relay *relay = channel->owner;
    buffer_add(&relay->waiting, bytes);
    relay_bytes(relay);
}

static void on_end(struct channel *channel)
{
    struct tcp_relay *relay = channel->owner;
    relay->program_has_ended = true;
    relay_bytes(relay);
}

static void on_credit(struct channel *channel)
{
    relay_bytes(channel->owner);
}

static void on_closed(struct channel *channel, int errnum)
{
    struct tcp_relay *relay = channel->owner;
    relay->channel = NULL;
    relay->program_has_ended = true;
    relay->is_abandoned = errnum != 0;
    relay_bytes(relay);
}

void tcp_relay_init(struct tcp_relay *relay, struct channel *channel, tcp_relay_callback *changed,
                    void *owner)
{
    static const struct channel_ops ops = {on_data, on_end, on_credit, on_closed};
    *relay = (struct tcp_relay){.channel = channel, .changed = changed, .owner = owner};
    channel->ops = &ops;
    channel->owner = relay;
}

void tcp_relay_start(struct tcp_relay *relay, uv_loop_t *loop, int fd, struct http_tunnel *tunnel)
{
    uv_poll_t *poll = memory_new(sizeof *poll);
    if (uv_poll_init_socket(loop, poll, fd) == 0) {
        poll->data = relay;
        relay->poll = poll;
    } else {
        free(poll);
        relay->is_over = relay->was_reset = true;
    }
    relay->fd = fd;
    relay->tunnel = tunnel;
    relay_bytes(relay);
}

static void free_poll(uv_handle_t *handle)
{
    free(handle);
}

void tcp_relay_finish(struct tcp_relay *relay)
{
    if (relay->channel)
        channel_close(relay->channel, ECONNRESET);
    if (relay->poll)
        uv_close((uv_handle_t *)relay->poll, free_poll);
    buffer_free(&relay->waiting);
    buffer_free(&relay->sending);
}
