/* Asks the host's resolver. That cannot be interrupted, so each lookup has a thread of its own, and
 * a slow one holds up neither the shared workers nor the engine's exit. */
#pragma once

#include "egress/address.h"
#include "egress/host.h"

#include <uv.h>

#define DNS_ADDRESSES_MAX 16

struct dns_answer {
    const char *failure; /* a static string, or NULL */
    size_t count;
    struct address addresses[DNS_ADDRESSES_MAX];
};

struct dns_request;
/* Comes once, from the loop. The lookup must still be freed, which may be done here. */
typedef void dns_callback(void *owner, const struct dns_answer *answer);

struct dns_request *resolver_start(uv_loop_t *loop, const struct host_name *name,
                                   dns_callback *done, void *owner, struct error *err);
/* Takes NULL. The thread of one that is under way ends by itself. */
void resolver_free(struct dns_request *request);
