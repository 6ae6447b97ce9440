#include "egress/gateway/reverse_proxy.h"

#include "base/fd.h"
#include "base/text.h"
#include "egress/gateway/secret_filter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STATUS_REDIRECT 300
#define STATUS_FORBIDDEN 403
#define STATUS_PROXY_LOGIN 407

struct reverse_proxy {
    uv_loop_t *loop;
    struct reverse_proxy_plan plan;
    struct strings secrets;
    struct http_server *server;
    int fd;
    struct reverse_proxy_counts counts;
    const struct reverse_proxy_client *client;
    void *owner;
    /* The request under way, and the one that was made of it. */
    struct http_exchange *exchange;
    struct http_stream *stream;
    struct secret_filter filter;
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
static void stop_passing_body(struct reverse_proxy *reverse_proxy)
{
    reverse_proxy->passes_body = false;
    http_exchange_hold(reverse_proxy->exchange, false);
}

static void give_up(struct reverse_proxy *reverse_proxy, const char *reason)
{
    scoped_string shown = secret_filter_text(&reverse_proxy->secrets, span_of(reason));
    reverse_proxy->client->failed(reverse_proxy->owner, shown);
    http_exchange_break(reverse_proxy->exchange);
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
    struct reverse_proxy *reverse_proxy = owner;
    if (response->status == STATUS_PROXY_LOGIN && reverse_proxy->plan.route->proxy) {
        http_stream_close(reverse_proxy->stream);
        reverse_proxy->stream = NULL;
        stop_passing_body(reverse_proxy);
        give_up(reverse_proxy, "it wants a login (HTTP 407)");
        return;
    }
    scoped_buffer headers = {0};
    struct span rest = buffer_span(&response->headers), name, value;
    while (http_next_header(&rest, &name, &value)) {
        scoped_string key = span_copy(name);
        scoped_string text = strcasecmp(key, "location") == 0
                                 ? relocate(reverse_proxy->plan.gateway, value)
                                 : span_copy(value);
        if (!gateway_is_hop_header(name))
            buffer_add_format(&headers, "%s: %s\n", key, text);
    }
    scoped_string masked = secret_filter_text(&reverse_proxy->secrets, buffer_span(&headers));
    scoped_string length = http_header(response, "Content-Length");
    scoped_string chunked = http_header(response, "Transfer-Encoding");
    http_exchange_respond(reverse_proxy->exchange, (unsigned)response->status, span_of(masked),
                          length && !chunked ? strtoll(length, NULL, 10) : HTTP_LENGTH_UNKNOWN);
    reverse_proxy->is_answering = true;
    if (response->status >= STATUS_REDIRECT)
        stop_passing_body(reverse_proxy);
}

static void on_response_data(void *owner, struct span bytes)
{
    struct reverse_proxy *reverse_proxy = owner;
    scoped_buffer masked = {0};
    secret_filter_pass(&reverse_proxy->filter, bytes, &masked);
    if (!masked.length)
        return;
    http_exchange_write(reverse_proxy->exchange, buffer_span(&masked));
    if (reverse_proxy->stream)
        http_stream_hold(reverse_proxy->stream, true);
}

static void on_request_drained(void *owner)
{
    struct reverse_proxy *reverse_proxy = owner;
    http_exchange_hold(reverse_proxy->exchange, false);
}

static void on_response_done(void *owner, const char *failure)
{
    struct reverse_proxy *reverse_proxy = owner;
    reverse_proxy->stream = NULL;
    stop_passing_body(reverse_proxy);
    if (failure || !reverse_proxy->is_answering) {
        give_up(reverse_proxy, failure ? failure : "the server's response was cut short");
        return;
    }
    on_response_data(reverse_proxy, (struct span){0});
    http_exchange_write(reverse_proxy->exchange, (struct span){0});
}

static void gather_headers(const struct reverse_proxy *reverse_proxy, struct strings *headers)
{
    const struct gateway *gateway = reverse_proxy->plan.gateway;
    const struct http_exchange *request = reverse_proxy->exchange;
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
    static const char *const with_bodies[] = {"POST", "PUT", "PATCH", NULL};
    return text_is_listed(request->method, with_bodies) ||
           (request->body_length && strcmp(request->method, "HEAD") != 0);
}

static int send_request(struct reverse_proxy *reverse_proxy, struct error *err)
{
    static const struct http_stream_client client = {on_head, on_response_data, on_request_drained,
                                                     on_response_done};
    const struct http_exchange *given = reverse_proxy->exchange;
    const struct url *base = &reverse_proxy->plan.gateway->url;
    scoped_string url =
        string_format("%s://%s:%u%s%s", scheme_of(base), reverse_proxy->plan.route->host.text,
                      base->server.port, base->path, given->target);
    scoped_strings headers = {0};
    gather_headers(reverse_proxy, &headers);
    struct http_stream_request request = {
        .method = given->method,
        .url = url,
        .headers = &headers,
        .streams_body = has_body(given),
        .body_length = given->body_length,
        .route = reverse_proxy->plan.way,
        .curl_loop = reverse_proxy->plan.curl_loop,
    };
    reverse_proxy->stream =
        http_stream_open(reverse_proxy->loop, &request, &client, reverse_proxy, err);
    reverse_proxy->passes_body = reverse_proxy->stream && request.streams_body;
    return reverse_proxy->stream ? 0 : -1;
}

static void refuse(struct reverse_proxy *reverse_proxy, const char *reason)
{
    scoped_string text = string_format("Cloche refused this request: %s.\n", reason);
    reverse_proxy->counts.refused++;
    reverse_proxy->client->refused(reverse_proxy->owner, reverse_proxy->exchange, reason);
    http_exchange_respond(reverse_proxy->exchange, STATUS_FORBIDDEN,
                          span_of("Content-Type: text/plain\n"), (int64_t)strlen(text));
    http_exchange_write(reverse_proxy->exchange, span_of(text));
}

static void on_request(void *owner, struct http_exchange *exchange)
{
    struct reverse_proxy *reverse_proxy = exchange->owner = owner;
    struct error err;
    reverse_proxy->exchange = exchange;
    reverse_proxy->counts.requests++;
    if (gateway_admit(reverse_proxy->plan.gateway, exchange->method, exchange->target, &err) < 0)
        refuse(reverse_proxy, err.message);
    else if (send_request(reverse_proxy, &err) < 0)
        give_up(reverse_proxy, err.message);
}

static void on_request_data(struct http_exchange *exchange, struct span bytes)
{
    struct reverse_proxy *reverse_proxy = exchange->owner;
    if (!reverse_proxy->passes_body)
        return;
    http_stream_write(reverse_proxy->stream, bytes);
    http_exchange_hold(exchange, bytes.length > 0);
}

static void on_response_drained(struct http_exchange *exchange)
{
    struct reverse_proxy *reverse_proxy = exchange->owner;
    if (reverse_proxy->stream)
        http_stream_hold(reverse_proxy->stream, false);
}

static void on_exchange_done(struct http_exchange *exchange)
{
    struct reverse_proxy *reverse_proxy = exchange->owner;
    if (reverse_proxy->stream)
        http_stream_close(reverse_proxy->stream);
    secret_filter_reset(&reverse_proxy->filter);
    reverse_proxy->stream = NULL;
    reverse_proxy->exchange = NULL;
    reverse_proxy->passes_body = reverse_proxy->is_answering = false;
}

static int start_serving(struct reverse_proxy *reverse_proxy, struct error *err)
{
    static const struct http_server_client client = {on_request, on_request_data,
                                                     on_response_drained, on_exchange_done};
    int ends[2];
    reverse_proxy->server = http_server_new(reverse_proxy->loop, &client, reverse_proxy, err);
    if (!reverse_proxy->server)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot make a socket");
    reverse_proxy->fd = ends[0];
    return http_server_add(reverse_proxy->server, ends[1], err);
}

struct reverse_proxy *reverse_proxy_new(uv_loop_t *loop, struct reverse_proxy_plan plan,
                                        const struct reverse_proxy_client *client, void *owner,
                                        struct error *err)
{
    const struct gateway *gateway = plan.gateway;
    struct reverse_proxy *reverse_proxy = memory_new(sizeof *reverse_proxy);
    *reverse_proxy = (struct reverse_proxy){
        .loop = loop,
        .plan = plan,
        .fd = -1,
        .filter.secrets = &reverse_proxy->secrets,
        .client = client,
        .owner = owner,
    };
    for (size_t i = 0; i < gateway->secrets.count; i++)
        strings_add(&reverse_proxy->secrets, string_copy(gateway->secrets.items[i]));
    /* A proxy's error page may quote the request that it got. */
    char *login = plan.route->proxy ? proxy_credential(plan.route->proxy) : NULL;
    if (login)
        strings_add(&reverse_proxy->secrets, login);
    if (start_serving(reverse_proxy, err) == 0)
        return reverse_proxy;
    reverse_proxy_free(reverse_proxy);
    return NULL;
}

int reverse_proxy_socket(const struct reverse_proxy *reverse_proxy)
{
    return reverse_proxy->fd;
}

bool reverse_proxy_is_answering(const struct reverse_proxy *reverse_proxy)
{
    return reverse_proxy->is_answering;
}

struct reverse_proxy_counts reverse_proxy_counts(const struct reverse_proxy *reverse_proxy)
{
    return reverse_proxy->counts;
}

void reverse_proxy_free(struct reverse_proxy *reverse_proxy)
{
    if (!reverse_proxy)
        return;
    http_server_free(reverse_proxy->server);
    fd_close(&reverse_proxy->fd);
    strings_free(&reverse_proxy->secrets);
    free(reverse_proxy);
}
