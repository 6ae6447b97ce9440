/* Moves bytes between a connection's channel and a socket of the host. It reads only what the other
 * side has room for, so it holds one window at most. */
#pragma once

#include "http/tunnel.h"
#include "wire/mux.h"

/* Something has changed. The pump may be finished in here. */
typedef void pump_callback(void *owner);

struct pump {
    struct buffer waiting; /* from the program */
    uint64_t bytes_sent, bytes_received;
    bool program_has_ended; /* it will send no more */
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
    bool server_has_ended, server_is_deaf, has_shut_down;
    pump_callback *changed;
    void *owner;
};

/* Takes the channel. What it brings waits until pump_start. */
void pump_init(struct pump *pump, struct channel *channel, pump_callback *changed, void *owner);
/* Borrows the non-blocking socket, and the tunnel that it belongs to, if there is one. */
void pump_start(struct pump *pump, uv_loop_t *loop, int fd, struct http_tunnel *tunnel);
/* Whether the program has ended its side, and all that it sent has been passed on. */
bool pump_has_delivered(const struct pump *pump);
/* If the program's side is still open, it is reset. */
void pump_finish(struct pump *pump);
