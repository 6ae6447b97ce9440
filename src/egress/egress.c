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
    struct trust trust;
    int bundle; /* the same certificates as a file, which is how every libcurl takes them */
    char *bundle_path;
    struct logbook logbook;
    struct connections connections;
    void (*delivered)(void *owner), (*freed)(void *owner);
    void *owner;
};

int egress_check(const struct network_settings *settings, struct error *err)
{
    scoped(network_policy_free) struct network_policy policy;
    return network_policy_read(&policy, settings, err);
}

bool egress_shares_trust(const struct network_settings *settings)
{
    return settings->mode == NETWORK_FULL || settings->allow_hosts.count;
}

static void check_delivery(void *owner)
{
    struct egress *egress = owner;
    if (!egress->delivered || !connections_have_delivered(&egress->connections))
        return;
    void (*delivered)(void *owner) = egress->delivered;
    egress->delivered = NULL;
    delivered(egress->owner);
}

struct egress *egress_new(uv_loop_t *loop, const struct network_settings *settings,
                          struct error *err)
{
    struct egress *egress = memory_new(sizeof *egress);
    egress->settings = settings;
    egress->bundle = -1;
    egress->connections = (struct connections){
        .loop = loop,
        .policy = &egress->policy,
        .logbook = &egress->logbook,
        .changed = check_delivery,
        .owner = egress,
    };
    if (network_policy_read(&egress->policy, settings, err) == 0)
        return egress;
    network_policy_free(&egress->policy);
    free(egress);
    return NULL;
}

int egress_prepare(struct egress *egress, struct error *err)
{
    struct trust *trust = &egress->trust;
    trust_gather(trust, egress->settings);
    for (size_t i = 0; i < trust->notes.count; i++)
        logbook_note(&egress->logbook, "%s", trust->notes.items[i]);
    egress->bundle = memfd_create("certificates", MFD_CLOEXEC);
    if (egress->bundle < 0 || fd_write_all(egress->bundle, buffer_span(&trust->bundle)) < 0)
        return fail(err, errno, "cannot keep the host's certificates");
    egress->bundle_path = string_format("/proc/self/fd/%d", egress->bundle);
    egress->connections.ca_file = egress->bundle_path;
    return 0;
}

struct span egress_certificates(const struct egress *egress)
{
    return buffer_span(&egress->trust.bundle);
}

static void refuse_name(struct egress *egress, const struct host_name *name)
{
    const char *host = name ? name->text : NULL;
    if (name)
        logbook_note(&egress->logbook,
                     "The host %s was refused. To allow it, add it to allow_hosts (--allow-host).",
                     host);
    else
        logbook_note(&egress->logbook, "A lookup was refused: it was not for a host's name.");
    logbook_record_refusal(&egress->logbook,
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
        logbook_expect(&egress->logbook, &name, buffer_span(&ports));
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

void egress_begin_run(struct egress *egress, struct witness witness)
{
    logbook_begin_run(&egress->logbook, witness);
}

void egress_await_delivery(struct egress *egress, void (*delivered)(void *owner), void *owner)
{
    egress->delivered = delivered;
    egress->owner = owner;
    check_delivery(egress);
}

uint64_t egress_end_run(struct egress *egress, struct strings *notes)
{
    uint64_t refused = egress->logbook.refused;
    egress->logbook.refused = 0;
    logbook_end_run(&egress->logbook, notes);
    return refused;
}

void egress_stop(struct egress *egress)
{
    egress->delivered = NULL;
    connections_close(&egress->connections);
}

static void on_logbook_closed(void *owner)
{
    struct egress *egress = owner;
    egress->freed(egress->owner);
    network_policy_free(&egress->policy);
    trust_free(&egress->trust);
    fd_close(&egress->bundle);
    free(egress->bundle_path);
    free(egress);
}

void egress_free(struct egress *egress, void (*freed)(void *owner), void *owner)
{
    egress->freed = freed;
    egress->owner = owner;
    logbook_close(&egress->logbook, on_logbook_closed, egress);
}
