/* Carries one connection's HTTP requests to a gateway's server. Each is parsed and written again,
 * so the server reads nothing but what was checked. */
#pragma once

#include "egress/gateway/secret_filter.h"
#include "egress/route.h"
#include "http/server.h"

/* Set the first group of fields, all of which is borrowed, and leave the rest zero. */
struct reverse_proxy {
    uv_loop_t *loop;
    const struct gateway *gateway;
    const struct route *route;
    struct http_route http_route; /* the same, for libcurl */
    struct curl_loop *curl_loop;
    /* Neither of these may finish the proxy. The program is told of a refusal too, by a 403. After
     * a failure the proxy's socket closes. */
    void (*refused)(void *owner, const struct http_exchange *request, const char *reason);
    void (*failed)(void *owner, const char *reason);
    void *owner;

    struct http_server *server; /* NULL unless it has started */
    int fd; /* where the program's bytes go, and its answers come from; it does not block */
    uint64_t requests, refusals;
    bool is_answering; /* a response is coming, so its request must have arrived */
    /* Private. */
    struct strings secrets;
    /* The request under way, and the one that was made of it. */
    struct http_exchange *exchange;
    struct http_stream *stream;
    struct secret_filter filter;
    bool passes_body;
};

int reverse_proxy_start(struct reverse_proxy *proxy, struct error *err);
/* Stop watching its socket first. Does nothing unless it has started. */
void reverse_proxy_finish(struct reverse_proxy *proxy);
