#include "egress/gateway/reverse_proxy.h"

#include "base/fd.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STATUS_REDIRECT 300
#define STATUS_FORBIDDEN 403
#define STATUS_PROXY_LOGIN 407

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
static void stop_passing_body(struct reverse_proxy *proxy)
{
    proxy->passes_body = false;
    http_exchange_hold(proxy->exchange, false);
}

static void fail_request(struct reverse_proxy *proxy, const char *reason)
{
    scoped_string shown = secret_filter_text(&proxy->secrets, span_of(reason));
    proxy->failed(proxy->owner, shown);
    http_exchange_break(proxy->exchange);
}

/* A redirect within the gateway must lead back through it. Any other is left as it is: the program
 * may follow it only to a host that it is allowed, and then without our headers. For free(). */
static char *rewrite_location(const struct gateway *gateway, struct span location)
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
    struct reverse_proxy *proxy = owner;
    if (response->status == STATUS_PROXY_LOGIN && proxy->route->proxy) {
        http_stream_close(proxy->stream);
        proxy->stream = NULL;
        stop_passing_body(proxy);
        fail_request(proxy, "it wants a login (HTTP 407)");
        return;
    }
    scoped_buffer headers = {0};
    struct span rest = buffer_span(&response->headers), name, value;
    while (http_next_header(&rest, &name, &value)) {
        scoped_string key = span_copy(name);
        scoped_string text = strcasecmp(key, "location") == 0
                                 ? rewrite_location(proxy->gateway, value)
                                 : span_copy(value);
        if (!gateway_is_hop_header(name))
            buffer_add_format(&headers, "%s: %s\n", key, text);
    }
    scoped_string filtered = secret_filter_text(&proxy->secrets, buffer_span(&headers));
    scoped_string length = http_header(response, "Content-Length");
    scoped_string chunked = http_header(response, "Transfer-Encoding");
    http_exchange_respond(proxy->exchange, (unsigned)response->status, span_of(filtered),
                          length && !chunked ? strtoll(length, NULL, 10) : HTTP_LENGTH_UNKNOWN);
    proxy->is_answering = true;
    if (response->status >= STATUS_REDIRECT)
        stop_passing_body(proxy);
}

static void on_response_data(void *owner, struct span bytes)
{
    struct reverse_proxy *proxy = owner;
    scoped_buffer filtered = {0};
    secret_filter_pass(&proxy->filter, bytes, &filtered);
    if (!filtered.length)
        return;
    http_exchange_write(proxy->exchange, buffer_span(&filtered));
    if (proxy->stream)
        http_stream_hold(proxy->stream, true);
}

static void on_request_drained(void *owner)
{
    struct reverse_proxy *proxy = owner;
    http_exchange_hold(proxy->exchange, false);
}

static void on_response_done(void *owner, const char *failure)
{
    struct reverse_proxy *proxy = owner;
    proxy->stream = NULL;
    stop_passing_body(proxy);
    if (failure || !proxy->is_answering) {
        fail_request(proxy, failure ? failure : "the server's response was cut short");
        return;
    }
    on_response_data(proxy, (struct span){0});
    http_exchange_write(proxy->exchange, (struct span){0});
}

static void gather_headers(const struct reverse_proxy *proxy, struct strings *headers)
{
    const struct gateway *gateway = proxy->gateway;
    const struct http_exchange *request = proxy->exchange;
    scoped_string host = authority_of(&gateway->url.server, gateway->url.is_secure);
    strings_add_format(headers, "Host: %s", host);
    strings_extend(headers, &gateway->headers);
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

static int send_request(struct reverse_proxy *proxy, struct error *err)
{
    static const struct http_stream_client client = {on_head, on_response_data, on_request_drained,
                                                     on_response_done};
    const struct http_exchange *given = proxy->exchange;
    const struct url *base = &proxy->gateway->url;
    scoped_string url = string_format("%s://%s:%u%s%s", scheme_of(base), proxy->route->host.text,
                                      base->server.port, base->path, given->target);
    scoped_strings headers = {0};
    gather_headers(proxy, &headers);
    struct http_stream_request request = {
        .method = given->method,
        .url = url,
        .headers = &headers,
        .streams_body = has_body(given),
        .body_length = given->body_length,
        .route = proxy->http_route,
        .curl_loop = proxy->curl_loop,
    };
    proxy->stream = http_stream_open(proxy->loop, &request, &client, proxy, err);
    proxy->passes_body = proxy->stream && request.streams_body;
    return proxy->stream ? 0 : -1;
}

static void refuse(struct reverse_proxy *proxy, const char *reason)
{
    scoped_string text = string_format("Cloche refused this request: %s.\n", reason);
    proxy->refusals++;
    proxy->refused(proxy->owner, proxy->exchange, reason);
    http_exchange_respond(proxy->exchange, STATUS_FORBIDDEN, span_of("Content-Type: text/plain\n"),
                          (int64_t)strlen(text));
    http_exchange_write(proxy->exchange, span_of(text));
}

static void on_request(void *owner, struct http_exchange *exchange)
{
    struct reverse_proxy *proxy = exchange->owner = owner;
    struct error err;
    proxy->exchange = exchange;
    proxy->requests++;
    if (gateway_admit(proxy->gateway, exchange->method, exchange->target, &err) < 0)
        refuse(proxy, err.message);
    else if (send_request(proxy, &err) < 0)
        fail_request(proxy, err.message);
}

static void on_request_data(struct http_exchange *exchange, struct span bytes)
{
    struct reverse_proxy *proxy = exchange->owner;
    if (!proxy->passes_body)
        return;
    http_stream_write(proxy->stream, bytes);
    http_exchange_hold(exchange, bytes.length > 0);
}

static void on_response_drained(struct http_exchange *exchange)
{
    struct reverse_proxy *proxy = exchange->owner;
    if (proxy->stream)
        http_stream_hold(proxy->stream, false);
}

static void on_exchange_done(struct http_exchange *exchange)
{
    struct reverse_proxy *proxy = exchange->owner;
    if (proxy->stream)
        http_stream_close(proxy->stream);
    secret_filter_reset(&proxy->filter);
    proxy->stream = NULL;
    proxy->exchange = NULL;
    proxy->passes_body = proxy->is_answering = false;
}

int reverse_proxy_start(struct reverse_proxy *proxy, struct error *err)
{
    static const struct http_server_client client = {on_request, on_request_data,
                                                     on_response_drained, on_exchange_done};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot make a socket");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    const struct http_server_limits limits = {256 * KIB, .connections = 1, .kept = 1};
    proxy->server = http_server_new(proxy->loop, &client, proxy, limits, err);
    if (!proxy->server)
        return -1;
    proxy->fd = fd_take(&ours);
    proxy->filter.secrets = &proxy->secrets;
    strings_extend(&proxy->secrets, &proxy->gateway->secrets);
    /* A proxy's error page may quote the request that it got. */
    char *login = proxy->route->proxy ? proxy_credential(proxy->route->proxy) : NULL;
    if (login)
        strings_add(&proxy->secrets, login);
    return http_server_add(proxy->server, fd_take(&theirs), err);
}

void reverse_proxy_finish(struct reverse_proxy *proxy)
{
    if (!proxy->server)
        return;
    http_server_free(proxy->server);
    fd_close(&proxy->fd);
    strings_free(&proxy->secrets);
}
