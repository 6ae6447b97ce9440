#include "egress/egress.h"

#include "base/fd.h"
#include "egress/connection.h"
#include "egress/gateway/ca_bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

struct egress {
    const struct network_settings *settings;
    struct network_policy policy;
    struct ca_bundle ca;
    int bundle; /* the same certificates as a file, which is how every libcurl takes them */
    char *bundle_path;
    struct net_audit audit;
    struct connections connections;
    void (*freed)(void *owner);
    void *owner;
};

int egress_check(const struct network_settings *settings, struct error *err)
{
    scoped(network_policy_free) struct network_policy policy;
    return network_policy_read(&policy, settings, err);
}

bool egress_needs_certificates(const struct network_settings *settings)
{
    return settings->mode == NETWORK_FULL || settings->allow_hosts.count;
}

struct egress *egress_new(uv_loop_t *loop, const struct network_settings *settings,
                          struct error *err)
{
    struct egress *egress = memory_new(sizeof *egress);
    egress->settings = settings;
    egress->bundle = -1;
    egress->connections =
        (struct connections){.loop = loop, .policy = &egress->policy, .audit = &egress->audit};
    if (network_policy_read(&egress->policy, settings, err) == 0)
        return egress;
    network_policy_free(&egress->policy);
    free(egress);
    return NULL;
}

int egress_prepare(struct egress *egress, struct error *err)
{
    struct ca_bundle *ca = &egress->ca;
    ca_bundle_gather(ca, egress->settings);
    for (size_t i = 0; i < ca->notes.count; i++)
        net_audit_note(&egress->audit, "%s", ca->notes.items[i]);
    egress->bundle = memfd_create("certificates", MFD_CLOEXEC);
    if (egress->bundle < 0 || fd_write_all(egress->bundle, buffer_span(&ca->bundle)) < 0)
        return fail(err, errno, "cannot keep the host's certificates");
    egress->bundle_path = string_format("/proc/self/fd/%d", egress->bundle);
    egress->connections.ca_file = egress->bundle_path;
    return 0;
}

struct span egress_certificates(const struct egress *egress)
{
    return buffer_span(&egress->ca.bundle);
}

static void refuse_name(struct egress *egress, const struct host_name *name)
{
    const char *host = name ? name->text : NULL;
    if (name)
        net_audit_note(
            &egress->audit,
            "The host %s was refused. To allow it, add it to allow_hosts (--allow-host).", host);
    else
        net_audit_note(&egress->audit, "A lookup was refused: it was not for a host's name.");
    net_audit_record_refusal(&egress->audit,
                             json_pack("{ss? ss ss si si}", "host", host, "status", "refused",
                                       "reason", "it is not in allow_hosts", "bytes_sent", 0,
                                       "bytes_received", 0));
}

/* The answer comes from the policy alone. No resolver hears of a name until it is connected to. */
static void answer_lookup(struct egress *egress, struct channel *channel, struct span text)
{
    struct host_name name;
    scoped_buffer ports = {0};
    bool is_name = host_name_parse(text, &name);
    if (is_name)
        network_add_ports(&egress->policy, &name, &ports);
    if (ports.length)
        net_audit_note_lookup(&egress->audit, &name, buffer_span(&ports));
    else
        refuse_name(egress, is_name ? &name : NULL);
    channel_send(channel, buffer_span(&ports));
    channel_close(channel, 0);
}

int egress_accept(struct egress *egress, struct channel *channel, uint32_t kind, struct span detail,
                  struct error *err)
{
    struct host_port wanted;
    uint32_t port;
    if (kind == CHANNEL_LOOKUP) {
        answer_lookup(egress, channel, detail);
        return 0;
    }
    if (!span_take_u32(&detail, &port) || port > UINT16_MAX ||
        !host_name_parse(detail, &wanted.host))
        return fail(err, 0, "it asked for a connection to something that is not a host and port");
    wanted.port = (uint16_t)port;
    connections_accept(&egress->connections, channel, &wanted);
    return 0;
}

void egress_begin_run(struct egress *egress, struct audit_log *log)
{
    net_audit_begin_run(&egress->audit, log);
}

void egress_await_delivery(struct egress *egress, void (*delivered)(void *owner), void *owner)
{
    egress->connections.delivered = delivered;
    egress->connections.owner = owner;
    connections_check_delivery(&egress->connections);
}

uint64_t egress_end_run(struct egress *egress, struct strings *notes)
{
    uint64_t refused = egress->audit.refused;
    egress->audit.refused = 0;
    net_audit_end_run(&egress->audit, notes);
    return refused;
}

void egress_stop(struct egress *egress)
{
    connections_close(&egress->connections);
}

static void on_audit_closed(void *owner)
{
    struct egress *egress = owner;
    egress->freed(egress->owner);
    network_policy_free(&egress->policy);
    ca_bundle_free(&egress->ca);
    fd_close(&egress->bundle);
    free(egress->bundle_path);
    free(egress);
}

void egress_free(struct egress *egress, void (*freed)(void *owner), void *owner)
{
    egress->freed = freed;
    egress->owner = owner;
    net_audit_close(&egress->audit, on_audit_closed, egress);
}
