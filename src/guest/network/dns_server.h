/* The sandbox's DNS server. It asks the engine which ports of a name can be reached, opens
 * listeners for those, and answers with their address. */
#pragma once

#include "guest/network/egress_listeners.h"

struct dns_server {
    int socket; /* -1 until it starts */
    struct egress_listeners listeners;
    /* Private. */
    size_t pending;
};

/* Returns -1 with errno set. */
int dns_server_start(struct dns_server *server);
/* The descriptor to wait on for a query, or -1 while no more can be taken. */
int dns_server_interest(const struct dns_server *server);
void dns_server_take_query(struct dns_server *server, struct mux *mux);
