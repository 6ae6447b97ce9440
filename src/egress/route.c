#include "egress/route.h"

#include <stdio.h>
#include <string.h>

static void pin(struct route *route, const struct address *addresses, size_t count)
{
    scoped_buffer text = {0};
    buffer_add_format(&text, "%s:%u", route->host.text, route->server.port);
    for (size_t i = 0; i < count; i++)
        buffer_add_format(&text, "%c%s", i ? ',' : ':', address_format(&addresses[i]).text);
    route->addresses = span_copy(buffer_span(&text));
}

/* Only a gateway's URL can name an address, or this machine. */
static bool plan_for_address(struct route *route, const struct proxies *proxies)
{
    struct address addresses[2];
    if (strcmp(route->host.text, "localhost") == 0) {
        address_parse("127.0.0.1", &addresses[0]);
        address_parse("::1", &addresses[1]);
        pin(route, addresses, COUNT(addresses));
        return true;
    }
    if (!address_parse(route->host.text, addresses))
        return false;
    const char *kind = address_special_kind(addresses);
    if (!kind || strcmp(kind, "loopback") != 0)
        route->proxy = proxies_choose(proxies, &route->server, addresses, route->is_plain_http);
    return true;
}

struct route route_plan(const struct network_policy *policy, const struct host_port *wanted,
                        struct egress_decision decision)
{
    const struct url *url = decision.gateway ? &decision.gateway->url : NULL;
    struct route route = {
        .server = url ? url->server : *wanted,
        .is_plain_http = url ? !url->is_secure : wanted->port == PORT_HTTP,
    };
    route.host = route.server.host;
    if (plan_for_address(&route, &policy->proxies))
        return route;
    const struct address_range *extra = network_extra_host(policy, &route.host);
    const struct address *known = extra && extra->bits == ADDRESS_BITS ? &extra->first : NULL;
    route.proxy = proxies_choose(&policy->proxies, &route.server, known, route.is_plain_http);
    if (known && !route.proxy)
        pin(&route, known, 1);
    /* Behind a proxy there may be no resolver. It is trusted with the names that the user gave. */
    route.needs_lookup = !known && !(route.proxy && decision.is_listed);
    return route;
}

int route_take_answer(struct route *route, const struct network_policy *policy,
                      const struct dns_answer *answer, struct error *err)
{
    const struct address_range *extra = network_extra_host(policy, &route->host);
    for (size_t i = 0; i < answer->count; i++) {
        const struct address *address = &answer->addresses[i];
        const char *kind = address_special_kind(address);
        if (kind && !(extra && address_within(address, extra)))
            return fail(err, 0,
                        "%s resolves to the %s address %s; to allow that, name it in extra_hosts",
                        route->host.text, kind, address_format(address).text);
    }
    route->needs_lookup = false;
    if (route->proxy) /* which could get another answer for the name */
        snprintf(route->host.text, sizeof route->host.text, "%s",
                 address_format(answer->addresses).text);
    else
        pin(route, answer->addresses, answer->count);
    return 0;
}
