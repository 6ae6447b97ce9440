/* libmicrohttpd pulls: it asks for a response and for its body. When there is nothing to give, the
 * connection is suspended, and whatever gives it something resumes it. */
#include "http/server.h"

#include "http/peers.h"
#include "loop/timer.h"
#include "loop/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define CLOSING_MAX 256U /* connections that are dropped, and that it has yet to close */
#define BLOCK_BYTES (64 * KIB)

// clang-format off
#define MHD_FUNCTIONS(X) \
    X(start_daemon) X(stop_daemon) X(get_daemon_info) X(run) X(get_timeout) X(add_connection) \
    X(get_connection_info) X(get_connection_values) X(lookup_connection_value) \
    X(suspend_connection) X(resume_connection) X(create_response_from_callback) \
    X(add_response_header) X(queue_response) X(destroy_response)
// clang-format on

struct mhd {
#define DECLARE(name) __typeof__(MHD_##name) *name; // NOLINT(bugprone-macro-parentheses)
    MHD_FUNCTIONS(DECLARE)
};

struct exchange {
    struct http_exchange base; /* first, so that a pointer to it can be cast */
    LIST_ENTRY(exchange) link;
    struct http_server *server;
    struct MHD_Connection *connection;
    struct peer *peer;
    struct MHD_Response *response;
    unsigned status;
    struct buffer unsent;
    bool is_suspended, is_held, has_request, has_ended, is_broken;
};

struct http_server {
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    struct watch *watch;
    struct timer *timer;
    struct http_server_limits limits;
    struct peers peers;
    size_t request_count; /* of the exchanges that have begun */
    LIST_HEAD(, exchange) exchanges;
    const struct http_server_client *client;
    void *owner;
};

static int load_mhd(struct mhd *mhd, struct error *err)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_NODELETE);
    bool loaded = library != NULL;
#define LOAD(name) loaded = loaded && (mhd->name = dlsym(library, "MHD_" #name));
    MHD_FUNCTIONS(LOAD)
    if (!loaded)
        return fail(err, 0,
                    "serving HTTP needs libmicrohttpd, which is not installed (libmicrohttpd12)");
    return 0;
}

static int socket_of(const struct http_server *server, struct MHD_Connection *connection)
{
    return server->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

static void on_connection(void *owner, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = owner;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED)
        peers_remove(&server->peers, *state);
    else
        *state = peers_add(&server->peers, socket_of(server, connection));
}

static void run(void *owner)
{
    struct http_server *server = owner;
    MHD_UNSIGNED_LONG_LONG delay_ms;
    server->mhd.run(server->daemon);
    peers_signal_missed_ends(&server->peers);
    if (server->mhd.get_timeout(server->daemon, &delay_ms) == MHD_YES)
        timer_set(server->timer, delay_ms, run);
}

static void suspend(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        exchange->server->mhd.suspend_connection(exchange->connection);
    exchange->is_suspended = exchange->peer->waits_for_us = true;
}

static void resume(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        return;
    exchange->is_suspended = exchange->peer->waits_for_us = false;
    peers_note_activity(&exchange->server->peers, exchange->peer);
    exchange->server->mhd.resume_connection(exchange->connection);
    watch_poke(exchange->server->watch);
}

/* Only here is the target seen before it is decoded. */
static void *on_target(void *owner, const char *target, struct MHD_Connection *connection)
{
    struct exchange *exchange = memory_new(sizeof *exchange);
    *exchange = (struct exchange){
        .base.target = string_copy(target ? target : ""),
        .server = owner,
        .connection = connection,
    };
    LIST_INSERT_HEAD(&exchange->server->exchanges, exchange, link);
    return exchange;
}

static enum MHD_Result on_header(void *owner, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    struct http_exchange *exchange = owner;
    strings_add(&exchange->names, string_copy(name));
    strings_add(&exchange->values, string_copy(value ? value : ""));
    return MHD_YES;
}

static void begin(struct exchange *exchange, const char *method)
{
    struct http_server *server = exchange->server;
    struct MHD_Connection *connection = exchange->connection;
    const char *length =
        server->mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
    exchange->peer =
        server->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    peers_note_activity(&server->peers, exchange->peer);
    server->request_count++;
    exchange->base.socket = socket_of(server, connection);
    exchange->base.method = string_copy(method);
    exchange->base.body_length = length ? strtoll(length, NULL, 10) : 0;
    if (server->mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding"))
        exchange->base.body_length = HTTP_LENGTH_UNKNOWN;
    server->mhd.get_connection_values(connection, MHD_HEADER_KIND, on_header, exchange);
    server->client->begin(server->owner, &exchange->base);
}

static enum MHD_Result answer(struct exchange *exchange)
{
    if (exchange->response)
        return exchange->server->mhd.queue_response(exchange->connection, exchange->status,
                                                    exchange->response);
    if (exchange->is_broken)
        return MHD_NO;
    suspend(exchange);
    return MHD_YES;
}

/* Called for the head, for each part of the body, and then until there is a response. */
static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *length, void **state)
{
    struct exchange *exchange = *state;
    if (!exchange->base.method) {
        begin(exchange, method);
        return exchange->has_request ? answer(exchange) : MHD_YES;
    }
    peers_note_activity(&exchange->server->peers, exchange->peer);
    if (!exchange->has_request)
        exchange->server->client->data(&exchange->base, (struct span){bytes, *length});
    exchange->has_request = !*length;
    *length = 0;
    if (exchange->has_request)
        return answer(exchange);
    if (exchange->is_broken && !exchange->response && !exchange->is_suspended)
        return MHD_NO;
    if (exchange->is_held)
        suspend(exchange);
    return MHD_YES;
}

static ssize_t on_wants_body(void *owner, uint64_t position, char *room, size_t size)
{
    struct exchange *exchange = owner;
    struct span unsent = buffer_span(&exchange->unsent), part = span_take(&unsent, size);
    peers_note_activity(&exchange->server->peers, exchange->peer);
    if (!part.length && exchange->is_broken)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!part.length && exchange->has_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(room, part.data, part.length);
    buffer_consume(&exchange->unsent, part.length);
    if (!part.length)
        suspend(exchange);
    else if (!unsent.length)
        exchange->server->client->drained(&exchange->base);
    return (ssize_t)part.length;
}

static void exchange_free(struct exchange *exchange)
{
    if (exchange->base.method) {
        exchange->server->request_count--;
        exchange->server->client->done(&exchange->base);
    }
    if (exchange->response)
        exchange->server->mhd.destroy_response(exchange->response);
    LIST_REMOVE(exchange, link);
    free(exchange->base.method);
    free(exchange->base.target);
    strings_free(&exchange->base.names);
    strings_free(&exchange->base.values);
    buffer_free(&exchange->unsent);
    free(exchange);
}

static void on_completed(void *owner, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    if (*state)
        exchange_free(*state);
    *state = NULL;
}

struct http_server *http_server_new(uv_loop_t *loop, const struct http_server_client *client,
                                    void *owner, struct http_server_limits limits,
                                    struct error *err)
{
    struct mhd mhd;
    if (load_mhd(&mhd, err) < 0)
        return NULL;
    struct http_server *server = memory_new(sizeof *server);
    *server = (struct http_server){.mhd = mhd, .limits = limits, .client = client, .owner = owner};
    if (peers_init(&server->peers, loop, err) < 0) {
        free(server);
        return NULL;
    }
    // clang-format off
    server->daemon = mhd.start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, limits.connection_bytes,
        MHD_OPTION_CONNECTION_LIMIT, limits.connections + CLOSING_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, limits.silence_seconds,
        MHD_OPTION_END);
    // clang-format on
    if (!server->daemon) {
        error_set(err, ERROR_SANDBOX, errno, "libmicrohttpd cannot start");
        peers_free(&server->peers);
        free(server);
        return NULL;
    }
    int events = mhd.get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->timer = timer_new(loop, server);
    server->watch = watch_new(loop, events, UV_READABLE, run, server);
    watch_enable(server->watch, true);
    return server;
}

int http_server_add(struct http_server *server, int fd, struct error *err)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    getpeername(fd, (struct sockaddr *)&peer, &size);
    if (server->peers.count >= server->limits.connections)
        peers_drop_longest_silent(&server->peers);
    watch_poke(server->watch);
    if (server->mhd.add_connection(server->daemon, fd, (struct sockaddr *)&peer, size) != MHD_YES)
        return fail(err, errno, "libmicrohttpd cannot take a connection");
    return 0;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    struct exchange *exchange, *next;
    /* It aborts if it is stopped with a connection suspended. */
    for (exchange = LIST_FIRST(&server->exchanges); exchange; exchange = LIST_NEXT(exchange, link))
        resume(exchange);
    watch_free(server->watch);
    timer_free(server->timer);
    server->mhd.stop_daemon(server->daemon);
    /* It does not tell of a request whose head was cut short. */
    for (exchange = LIST_FIRST(&server->exchanges); exchange; exchange = next) {
        next = LIST_NEXT(exchange, link);
        exchange_free(exchange);
    }
    peers_free(&server->peers);
    free(server);
}

void http_exchange_skip_body(struct http_exchange *exchange)
{
    ((struct exchange *)exchange)->has_request = true;
}

void http_exchange_hold(struct http_exchange *exchange, bool held)
{
    struct exchange *self = (struct exchange *)exchange;
    self->is_held = held;
    if (!held)
        resume(self);
}

static bool keeps_enough_idle(const struct http_server *server)
{
    return server->peers.count >= server->request_count + server->limits.kept;
}

void http_exchange_respond(struct http_exchange *exchange, unsigned status, struct span headers,
                           int64_t length)
{
    struct exchange *self = (struct exchange *)exchange;
    const struct mhd *mhd = &self->server->mhd;
    self->status = status;
    self->response = mhd->create_response_from_callback(
        length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)length, BLOCK_BYTES, on_wants_body, self, NULL);
    for (struct span name, value; http_next_header(&headers, &name, &value);) {
        scoped_string name_text = span_copy(name);
        scoped_string value_text = span_copy(value);
        mhd->add_response_header(self->response, name_text, value_text);
    }
    if (keeps_enough_idle(self->server))
        mhd->add_response_header(self->response, "Connection", "close");
    if (self->has_request)
        resume(self);
}

void http_exchange_write(struct http_exchange *exchange, struct span bytes)
{
    struct exchange *self = (struct exchange *)exchange;
    buffer_add(&self->unsent, bytes);
    self->has_ended = !bytes.length;
    if (self->has_request)
        resume(self);
}

void http_exchange_break(struct http_exchange *exchange)
{
    struct exchange *self = (struct exchange *)exchange;
    self->is_broken = true;
    http_exchange_hold(exchange, false);
}

void http_exchange_abort(struct http_exchange *exchange)
{
    struct exchange *self = (struct exchange *)exchange;
    buffer_free(&self->unsent);
    peers_drop(&self->server->peers, self->peer);
    http_exchange_break(exchange);
}

bool http_exchange_has_hung_up(const struct http_exchange *exchange)
{
    return ((const struct exchange *)exchange)->peer->has_hung_up;
}
