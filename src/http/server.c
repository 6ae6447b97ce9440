/* libmicrohttpd pulls: it asks for a response and for its body. When there is nothing to give, the
 * connection is suspended, and whatever gives it something resumes it. */
#include "http/server.h"

#include "loop/timer.h"
#include "loop/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define CONNECTION_MEMORY (256 * KIB) /* for the headers both ways, and what is in passing */
#define CONNECTIONS_AT_ONCE 4096U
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
    struct MHD_Response *response;
    unsigned status;
    struct buffer unsent;
    bool is_suspended, is_held, has_request, has_ended, is_broken;
};

struct peer {
    LIST_ENTRY(peer) link;
    int fd;
    bool has_ended;
};

struct http_server {
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    struct watch *watch;
    struct timer *timer;
    LIST_HEAD(, peer) peers;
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
    struct peer *peer = *state;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        LIST_REMOVE(peer, link);
        free(peer);
        return;
    }
    peer = *state = memory_new(sizeof *peer);
    peer->fd = socket_of(server, connection);
    LIST_INSERT_HEAD(&server->peers, peer, link);
}

/* libmicrohttpd waits for edges, and misses an end of file that came together with the last bytes.
 * Shutting down a side that has ended already makes a new edge. */
static void signal_missed_eofs(struct http_server *server)
{
    for (struct peer *peer = LIST_FIRST(&server->peers); peer; peer = LIST_NEXT(peer, link)) {
        if (!peer->has_ended && recv(peer->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 0) {
            peer->has_ended = true;
            shutdown(peer->fd, SHUT_RD);
        }
    }
}

static void run(void *owner)
{
    struct http_server *server = owner;
    MHD_UNSIGNED_LONG_LONG delay_ms;
    server->mhd.run(server->daemon);
    signal_missed_eofs(server);
    if (server->mhd.get_timeout(server->daemon, &delay_ms) == MHD_YES)
        timer_set(server->timer, delay_ms, run);
}

static void suspend(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        exchange->server->mhd.suspend_connection(exchange->connection);
    exchange->is_suspended = true;
}

static void resume(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        return;
    exchange->is_suspended = false;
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
    const struct http_server *server = exchange->server;
    struct MHD_Connection *connection = exchange->connection;
    const char *length =
        server->mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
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
    if (exchange->base.method)
        exchange->server->client->done(&exchange->base);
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
                                    void *owner, unsigned seconds, struct error *err)
{
    struct mhd mhd;
    if (load_mhd(&mhd, err) < 0)
        return NULL;
    struct http_server *server = memory_new(sizeof *server);
    *server = (struct http_server){.mhd = mhd, .client = client, .owner = owner};
    // clang-format off
    server->daemon = mhd.start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_AT_ONCE,
        MHD_OPTION_CONNECTION_TIMEOUT, seconds,
        MHD_OPTION_END);
    // clang-format on
    if (!server->daemon) {
        error_set(err, ERROR_SANDBOX, errno, "libmicrohttpd cannot start");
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
