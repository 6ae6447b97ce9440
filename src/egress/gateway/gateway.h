/* A gateway: a name that the program calls by plain HTTP, the server behind it, and what may be
 * asked of that. Nothing here does I/O; reverse_proxy.c carries the requests. */
#pragma once

#include "egress/host.h"
#include "egress/settings.h"

struct gateway {
    struct host_port inside;
    struct url url;
    struct strings headers;        /* "Name: value" */
    struct strings secrets;        /* the parts of both that no response may repeat */
    struct strings methods, paths; /* empty for any */
};

/* `value` is a map, or from a flag a URL or JSON text. No error repeats a header's value.
 * Free the gateway even on failure. */
int gateway_read(struct gateway *gateway, const char *name, const json_t *value,
                 const struct network_settings *settings, struct error *err);
void gateway_free(struct gateway *gateway);

/* `target` is the path and query as they were sent. The error says why they may not pass. */
int gateway_admit(const struct gateway *gateway, const char *method, const char *target,
                  struct error *err);
/* Whether one of the program's headers goes on to the server. */
bool gateway_passes_header(const struct gateway *gateway, struct span name, struct span value);
/* Whether it is a hop-by-hop header, which is not passed on. */
bool gateway_is_hop_header(struct span name);
