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

/* Comes once, from the loop. The lookup must still be finished, which may be done here. */
typedef void dns_callback(void *owner, const struct dns_answer *answer);

/* Kept in its owner's state, and all private. All zeros is one that has not started. */
struct dns_request {
    int answers;
    struct watch *watch;
    dns_callback *done;
    void *owner;
};

int resolver_start(struct dns_request *request, uv_loop_t *loop, const struct host_name *name,
                   dns_callback *done, void *owner, struct error *err);
/* Needed even if it failed to start. The thread of one that is under way ends by itself. */
void resolver_finish(struct dns_request *request);
