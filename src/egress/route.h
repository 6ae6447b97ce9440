/* The way to a server that is allowed: through which proxy, or to which addresses. This is where an
 * address is checked, and libcurl is then given no other. Nothing here does I/O. */
#pragma once

#include "egress/policy.h"
#include "egress/resolver.h"

struct route {
    struct host_port server;
    bool is_plain_http;
    bool needs_lookup;     /* until route_take_answer */
    const char *proxy;     /* the policy's, or NULL */
    struct host_name host; /* what to ask libcurl for: the server's name, or an address of it */
    char *addresses;       /* as in struct http_route; for free() */
};

/* `wanted` is what the program asked for, and `decision` is granted. */
struct route route_plan(const struct network_policy *policy, const struct host_port *wanted,
                        struct egress_decision decision);
/* Fails if any of the addresses may not be reached. */
int route_take_answer(struct route *route, const struct network_policy *policy,
                      const struct dns_answer *answer, struct error *err);
