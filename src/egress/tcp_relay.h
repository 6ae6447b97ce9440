/* Moves bytes between a connection's channel and a socket of the host. It reads only what the other
 * side has room for, so it holds one window at most. */
#pragma once

#include "http/tunnel.h"
#include "wire/mux.h"

/* Something has changed. The relay may be finished in here. */
typedef void tcp_relay_callback(void *owner);

struct tcp_relay {
    struct buffer waiting; /* from the program */
    uint64_t bytes_sent, bytes_received;
    bool program_has_ended; /* it will send no more */
    bool has_delivered;     /* that, and all that it sent has been passed on */
    bool is_abandoned;      /* the program's side failed, so nothing is worth sending */
    bool is_over;           /* all that will ever move has moved */
    bool was_reset;         /* by the server, before it or the program had ended */
    bool ends_in_reset;     /* may be set: the program gets an error in place of the server's end */
    /* Private. */
    struct channel *channel;
    struct buffer sending;
    struct http_tunnel *tunnel;
    uv_poll_t *poll;
    int fd, events;
    bool server_has_ended, server_stopped_reading;
    tcp_relay_callback *changed;
    void *owner;
};

/* Takes the channel. What it brings waits until tcp_relay_start. */
void tcp_relay_init(struct tcp_relay *relay, struct channel *channel, tcp_relay_callback *changed,
                    void *owner);
/* Borrows the non-blocking socket, and the tunnel that it belongs to, if there is one. */
void tcp_relay_start(struct tcp_relay *relay, uv_loop_t *loop, int fd, struct http_tunnel *tunnel);
/* If the program's side is still open, it is reset. */
void tcp_relay_finish(struct tcp_relay *relay);
