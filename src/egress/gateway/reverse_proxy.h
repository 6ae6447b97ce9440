/* Carries one connection's HTTP requests to a gateway's server. Each is parsed and written again,
 * so the server reads nothing but what was checked. */
#pragma once

#include "egress/route.h"
#include "http/server.h"

/* All is borrowed. */
struct reverse_proxy_plan {
    const struct gateway *gateway;
    const struct route *route;
    struct http_route http_route; /* the same, for libcurl */
    struct curl_loop *curl_loop;
};

/* Neither may free the proxy. */
struct reverse_proxy_client {
    /* The program is told too, by a 403. */
    void (*refused)(void *owner, const struct http_exchange *request, const char *reason);
    /* The proxy's socket is about to close. */
    void (*failed)(void *owner, const char *reason);
};

struct reverse_proxy_counts {
    uint64_t requests, refused;
};

struct reverse_proxy;

struct reverse_proxy *reverse_proxy_new(uv_loop_t *loop, struct reverse_proxy_plan plan,
                                        const struct reverse_proxy_client *client, void *owner,
                                        struct error *err);
/* Where the program's bytes go, and its answers come from. It does not block. */
int reverse_proxy_socket(const struct reverse_proxy *proxy);
/* Whether a response is coming, so that its request must have arrived. */
bool reverse_proxy_is_answering(const struct reverse_proxy *proxy);
struct reverse_proxy_counts reverse_proxy_counts(const struct reverse_proxy *proxy);
/* Takes NULL. Stop watching its socket first. */
void reverse_proxy_free(struct reverse_proxy *proxy);
