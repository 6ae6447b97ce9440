/* The inside of a service: its settings, its sandboxes and its work. */
#pragma once

#include "front/mcp/history.h"
#include "front/mcp/server.h"
#include "sandbox/sandbox.h"

/* A sandbox, by the name that the client gave it. */
struct desk {
    LIST_ENTRY(desk) others;
    char *name; /* "" for the one that calls share by default */
    struct sandbox *sandbox;
    TAILQ_HEAD(, errand) turns; /* the first is under way */
};

struct mcp_service {
    struct engine *engine;
    const struct mcp_setup *setup;
    LIST_HEAD(, desk) desks;
    TAILQ_HEAD(, errand) errands; /* oldest first */
    struct history history;
    uint64_t peer_count;
    const struct mcp_overseer *overseer; /* may be NULL */
    bool keeps_no_sandbox, is_closing;
};

/* These take settings that have only been initialised. The gate is left to be finished. */
int service_read_options(const struct mcp_service *service, struct options *options,
                         struct error *err);
int service_read_gate(const struct mcp_service *service, struct gate_settings *gate,
                      struct error *err);

/* Opens one if there is none of that name, and then sets `*is_new`. */
struct desk *service_desk(struct mcp_service *service, const char *name, bool *is_new,
                          struct error *err);
/* If its last errand has gone: closes the sandboxes that it is not to keep, and frees a service
 * that is closing. */
void service_leave_when_idle(struct mcp_service *service);
