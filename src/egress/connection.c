#include "egress/connection.h"

#include "egress/gateway/reverse_proxy.h"
#include "egress/tcp_relay.h"
#include "egress/tls_sni.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum stage {
    AWAITING_SNI, /* nothing has left the host yet, and on port 443 the server name is awaited */
    RECORDING,    /* before the lookup, since a name alone can leak data */
    LOOKING_UP,
    CONNECTING,
    RELAYING,
};

struct connection {
    LIST_ENTRY(connection) link;
    struct connections *all;
    uint64_t number, began_ms;
    struct host_port wanted;
    struct egress_decision decision;
    enum stage stage;
    struct tcp_relay relay;
    struct audit_log *log; /* of the run that it began in */
    struct audit_wait record;
    struct route route;
    struct dns_request lookup;
    struct http_tunnel *tunnel;
    struct reverse_proxy reverse_proxy;
    struct gateway open_gateway; /* adds nothing and limits nothing, for plain HTTP to a proxy */
    struct address_text peer;
    const char *status; /* "refused" or "failed", with a reason; else NULL */
    char *reason;
};

/* Only the first status is kept. */
static void set_status(struct connection *connection, const char *status, const char *reason)
{
    if (connection->status)
        return;
    connection->status = status;
    connection->reason = string_copy(reason);
    net_audit_note(connection->all->audit, "The connection to %s:%u %s%s: %s.",
                   connection->wanted.host.text, connection->wanted.port,
                   strcmp(status, "refused") == 0 ? "was " : "", status, reason);
}

static json_t *identify(const struct connection *connection)
{
    const struct gateway *gateway = connection->decision.gateway;
    const struct host_port *server = gateway ? &gateway->url.server : NULL;
    return json_pack("{sI ss si so*}", "connection", (json_int_t)connection->number, "host",
                     connection->wanted.host.text, "port", connection->wanted.port, "gateway",
                     server ? json_sprintf("%s:%u", server->host.text, server->port) : NULL);
}

static json_t *describe(const struct connection *connection)
{
    const struct tcp_relay *relay = &connection->relay;
    json_t *fields = identify(connection);
    // clang-format off
    json_object_update_new(fields, json_pack("{ss so* ss* sb sI sI sI}",
        "status", connection->status ? connection->status : "allowed",
        "reason", connection->reason ? value_from_text(span_of(connection->reason)) : NULL,
        "address", connection->peer.text[0] ? connection->peer.text : NULL,
        "proxied", connection->route.proxy != NULL,
        "bytes_sent", (json_int_t)relay->bytes_sent,
        "bytes_received", (json_int_t)relay->bytes_received,
        "ms", (json_int_t)(uv_now(connection->all->loop) - connection->began_ms)));
    // clang-format on
    const struct reverse_proxy *proxy = &connection->reverse_proxy;
    if (proxy->server)
        json_object_update_new(fields, json_pack("{sI sI}", "requests", (json_int_t)proxy->requests,
                                                 "requests_refused", (json_int_t)proxy->refusals));
    return fields;
}

void connections_check_delivery(struct connections *all)
{
    void (*delivered)(void *owner) = all->delivered;
    if (!delivered)
        return;
    for (struct connection *each = LIST_FIRST(&all->open); each; each = LIST_NEXT(each, link)) {
        if (!each->relay.has_delivered ||
            (each->reverse_proxy.server && !each->reverse_proxy.is_answering))
            return;
    }
    all->delivered = NULL;
    delivered(all->owner);
}

static void finish(struct connection *connection)
{
    struct connections *all = connection->all;
    if (connection->stage == AWAITING_SNI)
        net_audit_record_refusal(all->audit, describe(connection));
    else
        net_audit_record(all->audit, connection->log, describe(connection));
    audit_log_forget(connection->log, &connection->record);
    audit_log_free(connection->log);
    tcp_relay_finish(&connection->relay);
    resolver_finish(&connection->lookup);
    http_tunnel_free(connection->tunnel);
    reverse_proxy_finish(&connection->reverse_proxy);
    free(connection->route.addresses);
    free(connection->reason);
    LIST_REMOVE(connection, link);
    free(connection);
    all->count--;
    connections_check_delivery(all);
}

static void refuse(struct connection *connection, const char *reason)
{
    set_status(connection, "refused", reason);
    finish(connection);
}

static void mark_failed(void *owner, const char *reason)
{
    struct connection *connection = owner;
    connection->relay.ends_in_reset = true;
    if (!connection->route.proxy) {
        set_status(connection, "failed", reason);
        return;
    }
    /* libcurl quotes a proxy's URL when it cannot use it, login and all. */
    scoped_string told = string_format("through the host's proxy, which no_proxy can bypass: %s",
                                       strchr(reason, '@') ? "its URL cannot be used" : reason);
    set_status(connection, "failed", told);
}

static void fail_connection(struct connection *connection, const char *reason)
{
    mark_failed(connection, reason);
    finish(connection);
}

/* Closes a connection that the program has closed, or whose sandbox has ended. */
static void close_abandoned(struct connection *connection)
{
    if (connection->relay.was_reset && !connection->reverse_proxy.server)
        set_status(connection, "failed", "the server reset it");
    if (connection->stage == LOOKING_UP || connection->stage == CONNECTING)
        mark_failed(connection, "the program gave up before the server was reached");
    if (connection->stage < LOOKING_UP && !connection->status)
        connection->status = "unused";
    finish(connection);
}

static void on_request_refused(void *owner, const struct http_exchange *request, const char *reason)
{
    struct connection *connection = owner;
    size_t length = strcspn(request->target, "?");
    net_audit_note(connection->all->audit, "%.20s http://%s%.*s was refused: %s.", request->method,
                   connection->wanted.host.text, length < 100 ? (int)length : 100, request->target,
                   reason);
}

static void on_tunnel_opened(void *owner, int fd, const char *failure)
{
    struct connection *connection = owner;
    if (failure) {
        fail_connection(connection, failure);
        return;
    }
    struct sockaddr_storage peer = {0};
    struct address address;
    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    if (address_from_socket((struct sockaddr *)&peer, &address))
        connection->peer = address_format(&address);
    connection->stage = RELAYING;
    tcp_relay_start(&connection->relay, connection->all->loop, fd, connection->tunnel);
}

static int start_reverse_proxy(struct connection *connection, struct http_route http_route,
                               struct error *err)
{
    struct connections *all = connection->all;
    if (!all->curl_loop && !(all->curl_loop = curl_loop_new(all->loop, err)))
        return -1;
    connection->open_gateway = (struct gateway){.inside = connection->wanted,
                                                .url = {.server = connection->wanted, .path = ""}};
    connection->reverse_proxy = (struct reverse_proxy){
        .loop = all->loop,
        .gateway = connection->decision.gateway ?: &connection->open_gateway,
        .route = &connection->route,
        .http_route = http_route,
        .curl_loop = all->curl_loop,
        .refused = on_request_refused,
        .failed = mark_failed,
        .owner = connection,
    };
    if (reverse_proxy_start(&connection->reverse_proxy, err) < 0)
        return -1;
    connection->stage = RELAYING;
    tcp_relay_start(&connection->relay, all->loop, connection->reverse_proxy.fd, NULL);
    return 0;
}

static void start_connecting(struct connection *connection)
{
    const struct route *route = &connection->route;
    struct http_route http_route = {route->proxy ? route->proxy : "", connection->all->ca_file,
                                    route->addresses};
    struct error err;
    connection->stage = CONNECTING;
    /* Proxies seldom open a tunnel to port 80, and want to be sent the requests themselves. */
    if (connection->decision.gateway || (route->proxy && route->is_plain_http)) {
        if (start_reverse_proxy(connection, http_route, &err) < 0)
            fail_connection(connection, err.message);
        return;
    }
    connection->tunnel =
        http_tunnel_open(connection->all->loop, route->host.text, route->server.port, &http_route,
                         on_tunnel_opened, connection, &err);
    if (!connection->tunnel)
        fail_connection(connection, err.message);
}

static void on_looked_up(void *owner, const struct dns_answer *answer)
{
    struct connection *connection = owner;
    struct route *route = &connection->route;
    struct error err;
    if (answer->failure) {
        error_set(&err, ERROR_SANDBOX, 0, "the host cannot look up %s (%s)", route->host.text,
                  answer->failure);
        if (route->proxy)
            error_append(&err, "; to leave that to its proxy, add the name to allow_hosts");
        set_status(connection, "failed", err.message);
        finish(connection);
    } else if (route_take_answer(route, connection->all->policy, answer, &err) < 0) {
        refuse(connection, err.message);
    } else if (connection->relay.is_over) {
        close_abandoned(connection);
    } else {
        start_connecting(connection);
    }
}

static void on_recorded(void *owner, const struct error *failure)
{
    struct connection *connection = owner;
    struct connections *all = connection->all;
    struct error err;
    if (failure) {
        refuse(connection, failure->message);
        return;
    }
    if (connection->relay.is_over) {
        close_abandoned(connection);
        return;
    }
    connection->route = route_plan(all->policy, &connection->wanted, connection->decision);
    if (!connection->route.needs_lookup) {
        start_connecting(connection);
        return;
    }
    connection->stage = LOOKING_UP;
    if (resolver_start(&connection->lookup, all->loop, &connection->route.host, on_looked_up,
                       connection, &err) < 0)
        fail_connection(connection, err.message);
}

static void admit(struct connection *connection)
{
    if (!net_audit_admit(connection->all->audit)) {
        scoped_string reason = string_format(
            "a run may have at most %d connections in the audit log", NET_AUDIT_CONNECTIONS_MAX);
        refuse(connection, reason);
        return;
    }
    connection->stage = RECORDING;
    connection->log = audit_log_share(connection->all->audit->log);
    connection->record = (struct audit_wait){.done = on_recorded, .owner = connection};
    if (!audit_log_add(connection->log, "connect", identify(connection), false,
                       &connection->record))
        on_recorded(connection, NULL);
}

static void check_server_name(struct connection *connection)
{
    const struct tcp_relay *relay = &connection->relay;
    struct host_name name;
    enum tls_sni_result verdict = tls_sni_read(buffer_span(&relay->waiting), &name);
    if (verdict == TLS_SNI_UNFINISHED) {
        if (relay->program_has_ended)
            close_abandoned(connection);
    } else if (verdict != TLS_SNI_NAMED) {
        refuse(connection, "port 443 carries only TLS that gives the server's name");
    } else if (strcmp(name.text, connection->wanted.host.text) != 0) {
        scoped_string reason = string_format("its TLS server name is %s", name.text);
        refuse(connection, reason);
    } else {
        admit(connection);
    }
}

/* While a record or a lookup is under way, the connection keeps its place even if the program has
 * left. So connection_limit bounds those too. */
static void on_relay_changed(void *owner)
{
    struct connection *connection = owner;
    if (connection->stage == AWAITING_SNI)
        check_server_name(connection);
    else if (connection->stage >= CONNECTING && connection->relay.is_over)
        close_abandoned(connection);
    else
        connections_check_delivery(connection->all);
}

/* The host cannot tell a socket that was closed from one that was only shut down, and its server
 * may never end its side. When there is no other room, the oldest of those is closed. */
static bool make_room(struct connections *all)
{
    struct connection *each, *oldest = NULL;
    if (all->count <= all->policy->connection_limit)
        return true;
    for (each = LIST_FIRST(&all->open); each; each = LIST_NEXT(each, link))
        oldest = each->relay.has_delivered ? each : oldest;
    if (oldest)
        close_abandoned(oldest);
    return oldest != NULL;
}

void connections_accept(struct connections *all, struct channel *channel,
                        const struct host_port *wanted)
{
    struct connection *connection = memory_new(sizeof *connection);
    *connection = (struct connection){
        .all = all,
        .number = ++all->numbered,
        .began_ms = uv_now(all->loop),
        .wanted = *wanted,
        .decision = network_decide(all->policy, wanted),
    };
    LIST_INSERT_HEAD(&all->open, connection, link);
    all->count++;
    tcp_relay_init(&connection->relay, channel, on_relay_changed, connection);
    net_audit_note_connection(all->audit, &wanted->host);
    if (!connection->decision.is_granted) {
        refuse(connection, "it is not in allow_hosts");
    } else if (!make_room(all)) {
        scoped_string reason = string_format("the connection_limit of %" PRIu64 " was reached",
                                             all->policy->connection_limit);
        refuse(connection, reason);
    } else if (wanted->port != PORT_HTTPS || connection->decision.gateway) {
        admit(connection);
    }
}

void connections_close(struct connections *all)
{
    all->delivered = NULL;
    for (struct connection *each = LIST_FIRST(&all->open), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        close_abandoned(each);
    }
    curl_loop_free(all->curl_loop);
    all->curl_loop = NULL;
}
