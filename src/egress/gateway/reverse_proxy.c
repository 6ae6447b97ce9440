#include "egress/gateway/reverse_proxy.h"

#include "base/fd.h"
#include "egress/gateway/secret_filter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STATUS_REDIRECT 300
#define STATUS_FORBIDDEN 403
#define STATUS_PROXY_LOGIN 407

struct forward {
    uv_loop_t *loop;
    struct forward_plan plan;
    struct strings secrets;
    struct http_server *server;
    int fd;
    struct forward_counts counts;
    const struct forward_client *client;
    void *owner;
    /* The request under way, and the one that was made of it. */
    struct http_exchange *exchange;
    struct http_stream *stream;
    struct mask mask;
    bool passes_body, is_answering;
};

/* HOST, or HOST:PORT unless that is the usual one. For free(). */
static char *authority_of(const struct host_port *place, bool is_secure)
{
    if (place->port == (is_secure ? PORT_HTTPS : PORT_HTTP))
        return string_copy(place->host.text);
    return string_format("%s:%u", place->host.text, place->port);
}

static const char *scheme_of(const struct url *url)
{
    return url->is_secure ? "https" : "http";
}

/* The rest of the request's body is read and dropped, since the response waits for that. */
static void stop_passing_body(struct forward *forward)
{
    forward->passes_body = false;
    http_exchange_hold(forward->exchange, false);
}

static void give_up(struct forward *forward, const char *reason)
{
    scoped_string shown = mask_text(&forward->secrets, span_of(reason));
    forward->client->failed(forward->owner, shown);
    http_exchange_break(forward->exchange);
}

/* A redirect within the gateway must lead back through it. Any other is left as it is: the program
 * may follow it only to a host that it is allowed, and then without our headers. For free(). */
static char *relocate(const struct gateway *gateway, struct span location)
{
    const struct url *url = &gateway->url;
    scoped_string given = span_copy(location);
    scoped_string outside = authority_of(&url->server, url->is_secure);
    scoped_string inside = authority_of(&gateway->inside, false);
    scoped_string base = given[0] == '/' && given[1] != '/'
                             ? string_copy(url->path)
                             : string_format("%s://%s%s", scheme_of(url), outside, url->path);
    size_t length = strlen(base);
    if (strncmp(given, base, length) != 0 || !strchr("/?#", given[length]))
        return string_copy(given);
    return string_format("http://%s%s", inside, given + length);
}

static void on_head(void *owner, const struct http_response *response)
{
    struct forward *forward = owner;
    if (response->status == STATUS_PROXY_LOGIN && forward->plan.route->proxy) {
        http_stream_close(forward->stream);
        forward->stream = NULL;
        stop_passing_body(forward);
        give_up(forward, "it wants a login (HTTP 407)");
        return;
    }
    scoped_buffer headers = {0};
    struct span rest = buffer_span(&response->headers), name, value;
    while (http_next_header(&rest, &name, &value)) {
        scoped_string key = span_copy(name);
        scoped_string text = strcasecmp(key, "location") == 0
                                 ? relocate(forward->plan.gateway, value)
                                 : span_copy(value);
        if (!gateway_is_hop_header(name))
            buffer_add_format(&headers, "%s: %s\n", key, text);
    }
    scoped_string masked = mask_text(&forward->secrets, buffer_span(&headers));
    scoped_string length = http_header(response, "Content-Length");
    scoped_string chunked = http_header(response, "Transfer-Encoding");
    http_exchange_respond(forward->exchange, (unsigned)response->status, span_of(masked),
                          length && !chunked ? strtoll(length, NULL, 10) : HTTP_LENGTH_UNKNOWN);
    forward->is_answering = true;
    if (response->status >= STATUS_REDIRECT)
        stop_passing_body(forward);
}

static void on_response_data(void *owner, struct span bytes)
{
    struct forward *forward = owner;
    scoped_buffer masked = {0};
    mask_pass(&forward->mask, bytes, &masked);
    if (!masked.length)
        return;
    http_exchange_write(forward->exchange, buffer_span(&masked));
    if (forward->stream)
        http_stream_hold(forward->stream, true);
}

static void on_request_drained(void *owner)
{
    struct forward *forward = owner;
    http_exchange_hold(forward->exchange, false);
}

static void on_response_done(void *owner, const char *failure)
{
    struct forward *forward = owner;
    forward->stream = NULL;
    stop_passing_body(forward);
    if (failure || !forward->is_answering) {
        give_up(forward, failure ? failure : "the server's response was cut short");
        return;
    }
    on_response_data(forward, (struct span){0});
    http_exchange_write(forward->exchange, (struct span){0});
}

static void gather_headers(const struct forward *forward, struct strings *headers)
{
    const struct gateway *gateway = forward->plan.gateway;
    const struct http_exchange *request = forward->exchange;
    scoped_string host = authority_of(&gateway->url.server, gateway->url.is_secure);
    strings_add(headers, string_format("Host: %s", host));
    for (size_t i = 0; i < gateway->headers.count; i++)
        strings_add(headers, string_copy(gateway->headers.items[i]));
    /* A secret could not be found in a compressed response. */
    if (gateway->secrets.count)
        strings_add(headers, string_copy("Accept-Encoding: identity"));
    for (size_t i = 0; i < request->names.count; i++) {
        const char *name = request->names.items[i], *value = request->values.items[i];
        if (gateway_passes_header(gateway, span_of(name), span_of(value)))
            strings_add(headers, value[0] ? string_format("%s: %s", name, value)
                                          : string_format("%s;", name)); /* libcurl's empty one */
    }
}

static bool has_body(const struct http_exchange *request)
{
    /* Servers want a length for these, even if it is 0. */
    static const char *const with_bodies[] = {"POST", "PUT", "PATCH"};
    for (size_t i = 0; i < COUNT(with_bodies); i++) {
        if (strcmp(request->method, with_bodies[i]) == 0)
            return true;
    }
    return request->body_length && strcmp(request->method, "HEAD") != 0;
}

static int send_request(struct forward *forward, struct error *err)
{
    static const struct http_stream_client client = {on_head, on_response_data, on_request_drained,
                                                     on_response_done};
    const struct http_exchange *given = forward->exchange;
    const struct url *base = &forward->plan.gateway->url;
    scoped_string url =
        string_format("%s://%s:%u%s%s", scheme_of(base), forward->plan.route->host.text,
                      base->server.port, base->path, given->target);
    scoped_strings headers = {0};
    gather_headers(forward, &headers);
    struct http_stream_request request = {
        .method = given->method,
        .url = url,
        .headers = &headers,
        .streams_body = has_body(given),
        .body_length = given->body_length,
        .route = forward->plan.way,
        .link = forward->plan.link,
    };
    forward->stream = http_stream_open(forward->loop, &request, &client, forward, err);
    forward->passes_body = forward->stream && request.streams_body;
    return forward->stream ? 0 : -1;
}

static void refuse(struct forward *forward, const char *reason)
{
    scoped_string text = string_format("Cloche refused this request: %s.\n", reason);
    forward->counts.refused++;
    forward->client->refused(forward->owner, forward->exchange, reason);
    http_exchange_respond(forward->exchange, STATUS_FORBIDDEN,
                          span_of("Content-Type: text/plain\n"), (int64_t)strlen(text));
    http_exchange_write(forward->exchange, span_of(text));
}

static void on_request(void *owner, struct http_exchange *exchange)
{
    struct forward *forward = exchange->owner = owner;
    struct error err;
    forward->exchange = exchange;
    forward->counts.requests++;
    if (gateway_admit(forward->plan.gateway, exchange->method, exchange->target, &err) < 0)
        refuse(forward, err.message);
    else if (send_request(forward, &err) < 0)
        give_up(forward, err.message);
}

static void on_request_data(struct http_exchange *exchange, struct span bytes)
{
    struct forward *forward = exchange->owner;
    if (!forward->passes_body)
        return;
    http_stream_write(forward->stream, bytes);
    http_exchange_hold(exchange, bytes.length > 0);
}

static void on_response_drained(struct http_exchange *exchange)
{
    struct forward *forward = exchange->owner;
    if (forward->stream)
        http_stream_hold(forward->stream, false);
}

static void on_exchange_done(struct http_exchange *exchange)
{
    struct forward *forward = exchange->owner;
    if (forward->stream)
        http_stream_close(forward->stream);
    mask_reset(&forward->mask);
    forward->stream = NULL;
    forward->exchange = NULL;
    forward->passes_body = forward->is_answering = false;
}

static int start_serving(struct forward *forward, struct error *err)
{
    static const struct http_server_client client = {on_request, on_request_data,
                                                     on_response_drained, on_exchange_done};
    int ends[2];
    forward->server = http_server_new(forward->loop, &client, forward, err);
    if (!forward->server)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot make a socket");
    forward->fd = ends[0];
    return http_server_add(forward->server, ends[1], err);
}

struct forward *forward_new(uv_loop_t *loop, struct forward_plan plan,
                            const struct forward_client *client, void *owner, struct error *err)
{
    const struct gateway *gateway = plan.gateway;
    struct forward *forward = memory_new(sizeof *forward);
    *forward = (struct forward){
        .loop = loop,
        .plan = plan,
        .fd = -1,
        .mask.secrets = &forward->secrets,
        .client = client,
        .owner = owner,
    };
    for (size_t i = 0; i < gateway->secrets.count; i++)
        strings_add(&forward->secrets, string_copy(gateway->secrets.items[i]));
    /* A proxy's error page may quote the request that it got. */
    char *login = plan.route->proxy ? proxy_credential(plan.route->proxy) : NULL;
    if (login)
        strings_add(&forward->secrets, login);
    if (start_serving(forward, err) == 0)
        return forward;
    forward_free(forward);
    return NULL;
}

int forward_socket(const struct forward *forward)
{
    return forward->fd;
}

bool forward_is_answering(const struct forward *forward)
{
    return forward->is_answering;
}

struct forward_counts forward_counts(const struct forward *forward)
{
    return forward->counts;
}

void forward_free(struct forward *forward)
{
    if (!forward)
        return;
    http_server_free(forward->server);
    fd_close(&forward->fd);
    strings_free(&forward->secrets);
    free(forward);
}
