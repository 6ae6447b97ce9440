/* The sandbox's DNS server. It asks the engine which ports of a name can be reached, opens
 * listeners for those, and answers with their address. */
#pragma once

#include "guest/network/egress_listeners.h"

#define DNS_PENDING_MAX 64

struct dns_server {
    int socket; /* -1 until it starts */
    struct egress_listeners listeners;
    size_t pending; /* at DNS_PENDING_MAX, no more queries may be taken */
};

/* Returns -1 with errno set. */
int dns_server_start(struct dns_server *server);
void dns_server_take_query(struct dns_server *server, struct mux *mux);
