/* One connection of the program, from the guest's request for it until its last record. For this
 * folder alone. */
#pragma once

#include "egress/net_audit.h"
#include "egress/policy.h"
#include "http/stream.h"
#include "wire/mux.h"

/* A sandbox's connections, and what they share. Zero what is private. */
struct connections {
    uv_loop_t *loop;
    const struct network_policy *policy;
    struct net_audit *audit;
    const char *ca_file;            /* or NULL */
    void (*delivered)(void *owner); /* NULL unless that is awaited */
    void *owner;
    /* Private. */
    LIST_HEAD(, connection) open; /* newest first */
    /* For all requests, since each curl_loop takes the time and memory to parse every
     * certificate. */
    struct curl_loop *curl_loop;
    uint64_t count, numbered;
};

/* Takes the channel, and decides on it. `wanted` is well formed, and no more is known of it. */
void connections_accept(struct connections *all, struct channel *channel,
                        const struct host_port *wanted);
/* Calls `delivered` once, if each has been ended by the program and has passed on all that it was
 * given. This is done again whenever a connection makes progress. */
void connections_check_delivery(struct connections *all);
void connections_close(struct connections *all);
