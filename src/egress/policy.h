/* What a sandbox may reach. It is read once from the settings, and then only answers questions. */
#pragma once

#include "egress/gateway/gateway.h"
#include "egress/proxy.h"

/* An entry of extra_hosts: one address in place of DNS, or a range that DNS may answer with. */
struct extra_host {
    struct host_name name;
    struct address_range range;
};

struct network_policy {
    struct map ports; /* a buffer of u32 for each NAME, *.NAME or * that may be reached */
    struct extra_host *extra_hosts;
    struct gateway *gateways;
    size_t extra_host_count, gateway_count;
    struct map extra_hosts_by_name, gateways_by_place;
    struct proxies proxies;
    uint64_t connection_limit;
};

struct egress_decision {
    bool is_granted;
    bool is_listed;                /* by more than "any host" */
    const struct gateway *gateway; /* or NULL */
};

/* Borrows `settings`. Free the policy even on failure. */
int network_policy_read(struct network_policy *policy, const struct network_settings *settings,
                        struct error *err);
void network_policy_free(struct network_policy *policy);

struct egress_decision network_decide(const struct network_policy *policy,
                                      const struct host_port *wanted);
/* Adds each port on which `name` may be reached, once, as a u32. */
void network_add_ports(const struct network_policy *policy, const struct host_name *name,
                       struct buffer *ports);
/* What extra_hosts says of `name`, or NULL. */
const struct address_range *network_extra_host(const struct network_policy *policy,
                                               const struct host_name *name);
