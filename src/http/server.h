/* Serves HTTP on the event loop, by the system's libmicrohttpd, which is loaded on first use.
 * Bodies stream both ways, and each side can make the other wait. A response starts to go out only
 * when its request has come in whole, unless the body is skipped. */
#pragma once

#include "http/stream.h"

struct http_server;

/* One request and its response. */
struct http_exchange {
    char *method, *target; /* the target is as it was sent, query and all */
    struct strings names, values;
    int socket;          /* borrowed */
    int64_t body_length; /* or HTTP_LENGTH_UNKNOWN */
    void *owner;         /* for the client's use */
};

/* These come from the loop, and must not free the server. */
struct http_server_client {
    void (*begin)(void *owner, struct http_exchange *exchange);
    /* Part of the request's body. Empty `bytes` are its end, which every request has. */
    void (*data)(struct http_exchange *exchange, struct span bytes);
    /* All that was written has been sent. */
    void (*drained)(struct http_exchange *exchange);
    /* It is answered, or its connection is lost. The exchange is gone after this call. */
    void (*done)(struct http_exchange *exchange);
};

struct http_server_limits {
    size_t connection_bytes; /* for the headers both ways, and what is in passing */
    /* Past this, a new one takes the place of the one that has been silent longest. */
    unsigned connections;
    /* While this many are idle, a connection is closed after its answer, which says so. */
    unsigned kept;
    unsigned silence_seconds; /* then a connection is closed, unless it waits for us; 0 for never */
};

struct http_server *http_server_new(uv_loop_t *loop, const struct http_server_client *client,
                                    void *owner, struct http_server_limits limits,
                                    struct error *err);
/* Serves a connected socket, and takes it even on failure. */
int http_server_add(struct http_server *server, int fd, struct error *err);
/* Closes every connection, and calls `done` for each exchange. Takes NULL. */
void http_server_free(struct http_server *server);

/* From `begin`, with a response: that goes out at once, no `data` comes, and the connection ends.
 */
void http_exchange_skip_body(struct http_exchange *exchange);
/* For a client that has fallen behind. A little more data may still come. */
void http_exchange_hold(struct http_exchange *exchange, bool held);
/* Once. `headers` are lines of "Name: value", and `length` may be HTTP_LENGTH_UNKNOWN. */
void http_exchange_respond(struct http_exchange *exchange, unsigned status, struct span headers,
                           int64_t length);
/* Queues a copy; wait for `drained` before much more. Empty `bytes` are the end of the body. */
void http_exchange_write(struct http_exchange *exchange, struct span bytes);
/* In place of a response, or of its end: closes the connection after what has been written. */
void http_exchange_break(struct http_exchange *exchange);
/* Closes the connection without sending what has been written. */
void http_exchange_abort(struct http_exchange *exchange);
/* As of the loop's last turn. It makes no system call. */
bool http_exchange_has_hung_up(const struct http_exchange *exchange);
