#include "egress/policy.h"

#include "json/read.h"

#include <stdlib.h>
#include <string.h>

static void allow(struct network_policy *policy, struct allow_rule rule, uint16_t port)
{
    rule.place.port = port;
    policy->allow_rules =
        memory_resize(policy->allow_rules, policy->allow_rule_count + 1, sizeof rule);
    policy->allow_rules[policy->allow_rule_count++] = rule;
}

static int read_allow_rule(struct network_policy *policy, const char *text, bool is_full,
                           struct error *err)
{
    struct allow_rule rule = {0};
    struct span host = span_of(text);
    uint16_t port = 0;
    if (strstr(text, "://"))
        return fail_config(err, 0, "give NAME, *.NAME or NAME:PORT, and not a URL");
    if (!host_take_port(&host, &port))
        return fail_config(err, 0, "a port is a number from 1 to 65535");
    if (span_equals(host, "*"))
        rule.scope = ALLOW_ANY;
    else if (strncmp(text, "*.", 2) == 0 && span_take(&host, 2).length)
        rule.scope = ALLOW_BENEATH;
    if (rule.scope == ALLOW_ANY && !is_full)
        return fail_config(err, 0, "to allow any public host, set network to \"full\"");
    if (rule.scope != ALLOW_ANY && host_name_read(host, &rule.place.host, err) < 0)
        return -1;
    allow(policy, rule, port ? port : PORT_HTTP);
    if (!port)
        allow(policy, rule, PORT_HTTPS);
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
    return is_full ? read_allow_rule(policy, "*", true, err) : 0;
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
        if (read_extra_host(&policy->extra_hosts[policy->extra_host_count++], name, value, err) < 0)
            return fail_within(err, "extra_hosts: '%.300s'", name);
    }
    return 0;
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
        if (network_decide(policy, &gateway->inside).gateway != gateway)
            return fail_config(err, 0, "gateways: '%.300s' is given twice", name);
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
    if (policy->allow_rule_count || policy->gateway_count)
        return fail_config(err, 0, "network is \"none\", so %s cannot be reached; leave one out",
                           policy->allow_rule_count ? "allow_hosts" : "gateways");
    return 0;
}

void network_policy_free(struct network_policy *policy)
{
    for (size_t i = 0; i < policy->gateway_count; i++)
        gateway_free(&policy->gateways[i]);
    free(policy->gateways);
    free(policy->extra_hosts);
    free(policy->allow_rules);
}

static bool covers(const struct allow_rule *rule, const struct host_name *name)
{
    const char *given = rule->place.host.text;
    if (rule->scope == ALLOW_NAME)
        return strcmp(name->text, given) == 0;
    return rule->scope == ALLOW_ANY || host_name_is_beneath(name->text, given);
}

struct egress_decision network_decide(const struct network_policy *policy,
                                      const struct host_port *wanted)
{
    for (size_t i = 0; i < policy->gateway_count; i++) {
        const struct host_port *inside = &policy->gateways[i].inside;
        if (inside->port == wanted->port && strcmp(inside->host.text, wanted->host.text) == 0)
            return (struct egress_decision){true, true, &policy->gateways[i]};
    }
    struct egress_decision decision = {0};
    for (size_t i = 0; i < policy->allow_rule_count; i++) {
        const struct allow_rule *rule = &policy->allow_rules[i];
        if (rule->place.port == wanted->port && covers(rule, &wanted->host)) {
            decision.is_granted = true;
            decision.is_listed |= rule->scope != ALLOW_ANY;
        }
    }
    return decision;
}

static void add_once(struct buffer *ports, uint16_t port)
{
    struct span rest = buffer_span(ports);
    for (uint32_t known; span_take_u32(&rest, &known);) {
        if (known == port)
            return;
    }
    buffer_add_u32(ports, port);
}

void network_add_ports(const struct network_policy *policy, const struct host_name *name,
                       struct buffer *ports)
{
    for (size_t i = 0; i < policy->gateway_count; i++) {
        if (strcmp(policy->gateways[i].inside.host.text, name->text) == 0)
            add_once(ports, policy->gateways[i].inside.port);
    }
    for (size_t i = 0; i < policy->allow_rule_count; i++) {
        if (covers(&policy->allow_rules[i], name))
            add_once(ports, policy->allow_rules[i].place.port);
    }
}

const struct address_range *network_extra_host(const struct network_policy *policy,
                                               const struct host_name *name)
{
    for (size_t i = policy->extra_host_count; i-- > 0;) {
        if (strcmp(policy->extra_hosts[i].name.text, name->text) == 0)
            return &policy->extra_hosts[i].range;
    }
    return NULL;
}
