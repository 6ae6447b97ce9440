#include "egress/policy.h"

#include "json/read.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ANY_HOST "*"

/* `hosts` is NAME, *.NAME or ANY_HOST. */
static void allow(struct network_policy *policy, const char *hosts, uint16_t port)
{
    struct buffer *ports = map_get(&policy->ports, span_of(hosts));
    if (!ports)
        map_set(&policy->ports, span_of(hosts), ports = memory_new(sizeof *ports));
    buffer_add_u32(ports, port);
}

static int read_allow_rule(struct network_policy *policy, const char *text, bool is_full,
                           struct error *err)
{
    struct span host = span_of(text);
    struct host_name name = {0};
    uint16_t port = 0;
    if (strstr(text, "://"))
        return fail_config(err, 0, "give NAME, *.NAME or NAME:PORT, and not a URL");
    if (!host_take_port(&host, &port))
        return fail_config(err, 0, "a port is a number from 1 to 65535");
    bool is_any = span_equals(host, ANY_HOST);
    bool is_beneath = strncmp(text, "*.", 2) == 0 && span_take(&host, 2).length;
    if (is_any && !is_full)
        return fail_config(err, 0, "to allow any public host, set network to \"full\"");
    if (!is_any && host_name_read(host, &name, err) < 0)
        return -1;
    scoped_string hosts = string_format("%s%s",
                                        is_any       ? ANY_HOST
                                        : is_beneath ? "*."
                                                     : "",
                                        name.text);
    allow(policy, hosts, port ? port : PORT_HTTP);
    if (!port)
        allow(policy, hosts, PORT_HTTPS);
    return 0;
}

static int read_allow_rules(struct network_policy *policy, const struct network_settings *settings,
                            struct error *err)
{
    bool is_full = settings->mode == NETWORK_FULL;
    for (size_t i = 0; i < settings->allow_hosts.count; i++) {
        const char *text = settings->allow_hosts.items[i];
        if (read_allow_rule(policy, text, is_full, err) < 0)
            return fail_within(err, "allow_hosts: '%.300s'", text);
    }
    return is_full ? read_allow_rule(policy, ANY_HOST, true, err) : 0;
}

static int read_extra_host(struct extra_host *extra, const char *name, const json_t *value,
                           struct error *err)
{
    scoped_string address = value_to_name(value);
    if (host_name_read(span_of(name), &extra->name, err) < 0)
        return -1;
    if (!address || !address_parse_range(address, &extra->range))
        return read_refuse(value, "an IP address, or a range such as 10.0.0.0/8", err);
    return 0;
}

static int read_extra_hosts(struct network_policy *policy, json_t *map, struct error *err)
{
    const char *name;
    const json_t *value;
    policy->extra_hosts = memory_new((json_object_size(map) + 1) * sizeof *policy->extra_hosts);
    json_object_foreach (map, name, value) {
        struct extra_host *extra = &policy->extra_hosts[policy->extra_host_count++];
        if (read_extra_host(extra, name, value, err) < 0)
            return fail_within(err, "extra_hosts: '%.300s'", name);
        map_set(&policy->extra_hosts_by_name, span_of(extra->name.text), extra);
    }
    return 0;
}

/* For free(). */
static char *place_key(const struct host_port *place)
{
    return string_format("%s:%u", place->host.text, place->port);
}

static int read_gateways(struct network_policy *policy, const struct network_settings *settings,
                         struct error *err)
{
    const char *name;
    const json_t *value;
    policy->gateways =
        memory_new((json_object_size(settings->gateways) + 1) * sizeof *policy->gateways);
    json_object_foreach (settings->gateways, name, value) {
        struct gateway *gateway = &policy->gateways[policy->gateway_count++];
        if (gateway_read(gateway, name, value, settings, err) < 0)
            return fail_within(err, "gateways: '%.300s'", name);
        scoped_string key = place_key(&gateway->inside);
        if (map_get(&policy->gateways_by_place, span_of(key)))
            return fail_config(err, 0, "gateways: '%.300s' is given twice", name);
        map_set(&policy->gateways_by_place, span_of(key), gateway);
        allow(policy, gateway->inside.host.text, gateway->inside.port);
    }
    return 0;
}

int network_policy_read(struct network_policy *policy, const struct network_settings *settings,
                        struct error *err)
{
    *policy = (struct network_policy){.connection_limit = settings->connection_limit};
    if (read_allow_rules(policy, settings, err) < 0 ||
        read_extra_hosts(policy, settings->extra_hosts, err) < 0 ||
        read_gateways(policy, settings, err) < 0)
        return -1;
    if (network_mode_of(settings) != NETWORK_NONE)
        return proxies_read(&policy->proxies, settings, err);
    if (policy->ports.count)
        return fail_config(err, 0, "network is \"none\", so %s cannot be reached; leave one out",
                           settings->allow_hosts.count ? "allow_hosts" : "gateways");
    return 0;
}

static void free_ports(void *ports)
{
    buffer_free(ports);
    free(ports);
}

void network_policy_free(struct network_policy *policy)
{
    for (size_t i = 0; i < policy->gateway_count; i++)
        gateway_free(&policy->gateways[i]);
    free(policy->gateways);
    free(policy->extra_hosts);
    map_free(&policy->gateways_by_place);
    map_free(&policy->extra_hosts_by_name);
    map_clear(&policy->ports, free_ports);
}

static struct span ports_of(const struct network_policy *policy, const char *hosts)
{
    const struct buffer *ports = map_get(&policy->ports, span_of(hosts));
    return ports ? buffer_span(ports) : span_of("");
}

/* Adds the ports of the entries for this name, and for the domains that it is beneath. */
static void add_listed_ports(const struct network_policy *policy, const struct host_name *name,
                             struct buffer *ports)
{
    buffer_add(ports, ports_of(policy, name->text));
    for (const char *dot = strchr(name->text, '.'); dot; dot = strchr(dot + 1, '.')) {
        scoped_string hosts = string_format("*%s", dot);
        buffer_add(ports, ports_of(policy, hosts));
    }
}

static bool has_port(struct span ports, uint16_t wanted)
{
    for (uint32_t port; span_take_u32(&ports, &port);) {
        if (port == wanted)
            return true;
    }
    return false;
}

struct egress_decision network_decide(const struct network_policy *policy,
                                      const struct host_port *wanted)
{
    scoped_string key = place_key(wanted);
    scoped_buffer ports = {0};
    add_listed_ports(policy, &wanted->host, &ports);
    bool is_listed = has_port(buffer_span(&ports), wanted->port);
    return (struct egress_decision){
        .is_granted = is_listed || has_port(ports_of(policy, ANY_HOST), wanted->port),
        .is_listed = is_listed,
        .gateway = map_get(&policy->gateways_by_place, span_of(key)),
    };
}

void network_add_ports(const struct network_policy *policy, const struct host_name *name,
                       struct buffer *ports)
{
    unsigned char added[(UINT16_MAX + 1) / CHAR_BIT] = {0};
    scoped_buffer all = {0};
    add_listed_ports(policy, name, &all);
    buffer_add(&all, ports_of(policy, ANY_HOST));
    struct span rest = buffer_span(&all);
    for (uint32_t port; span_take_u32(&rest, &port);) {
        unsigned char bit = (unsigned char)(1U << port % CHAR_BIT);
        if (!(added[port / CHAR_BIT] & bit))
            buffer_add_u32(ports, port);
        added[port / CHAR_BIT] |= bit;
    }
}

const struct address_range *network_extra_host(const struct network_policy *policy,
                                               const struct host_name *name)
{
    const struct extra_host *extra = map_get(&policy->extra_hosts_by_name, span_of(name->text));
    return extra ? &extra->range : NULL;
}
