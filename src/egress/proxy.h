/* The host's own proxy, as its usual variables describe it. */
#pragma once

#include "egress/address.h"
#include "egress/host.h"
#include "egress/settings.h"

/* All is borrowed from the settings, and may be NULL. */
struct proxies {
    const char *for_http, *for_others; /* URLs, perhaps with a login */
    const char *exempt;                /* no_proxy */
};

int proxies_read(struct proxies *proxies, const struct network_settings *settings,
                 struct error *err);
/* The proxy's URL, or NULL to connect directly. `address` is the server's, if that is known. */
const char *proxies_choose(const struct proxies *proxies, const struct host_port *server,
                           const struct address *address, bool is_plain_http);
/* The login as a request carries it, for free(). NULL if the URL has none. */
char *proxy_credential(const char *url);
