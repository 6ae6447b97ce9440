/* Two lines: an entry of allow_hosts, and a name that a program asks for. */
#include "harness.h"

#include "egress/policy.h"

#include <fnmatch.h>

static bool entry_covers(const char *entry, const char *name)
{
    struct span host = {entry, strcspn(entry, ":")};
    host.length -= host.data[host.length - 1] == '.';
    scoped_string glob = span_copy(host);
    return fnmatch(glob, name, FNM_CASEFOLD) == 0;
}

void fuzz(struct span input)
{
    scoped(network_settings_free) struct network_settings settings = {.has_host_env = true};
    scoped(network_policy_free) struct network_policy policy = {0};
    struct host_port wanted = {0};
    struct error err;
    strings_add(&settings.allow_hosts, take_text(&input));
    if (network_policy_read(&policy, &settings, &err) < 0 || !host_name_parse(input, &wanted.host))
        return;
    scoped_buffer ports = {0};
    network_add_ports(&policy, &wanted.host, &ports);
    require((ports.length > 0) == entry_covers(settings.allow_hosts.items[0], wanted.host.text));
    require(!network_decide(&policy, &wanted).is_granted);
    struct span rest = buffer_span(&ports);
    for (uint32_t port; span_take_u32(&rest, &port);) {
        wanted.port = (uint16_t)port;
        require(network_decide(&policy, &wanted).is_listed);
    }
}
