/* Carries one connection's HTTP requests to a gateway's server. Each is taken apart and made anew,
 * so the server reads nothing but what was checked. */
#pragma once

#include "egress/route.h"
#include "http/server.h"

/* All is borrowed. */
struct forward_plan {
    const struct gateway *gateway;
    const struct route *route;
    struct http_route way; /* the same, for libcurl */
    struct http_link *link;
};

/* Neither may free the forward. */
struct forward_client {
    /* The program is told too, by a 403. */
    void (*refused)(void *owner, const struct http_exchange *request, const char *reason);
    /* The forward's socket is about to close. */
    void (*failed)(void *owner, const char *reason);
};

struct forward_counts {
    uint64_t requests, refused;
};

struct forward;

struct forward *forward_new(uv_loop_t *loop, struct forward_plan plan,
                            const struct forward_client *client, void *owner, struct error *err);
/* Where the program's bytes go, and its answers come from. It does not block. */
int forward_socket(const struct forward *forward);
/* Whether a response is coming, so that its request must have arrived. */
bool forward_is_answering(const struct forward *forward);
struct forward_counts forward_counts(const struct forward *forward);
/* Takes NULL. Stop watching its socket first. */
void forward_free(struct forward *forward);
