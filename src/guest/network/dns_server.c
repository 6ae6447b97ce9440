#include "guest/network/dns_server.h"

#include "guest/network/dns.h"

#include <netinet/in.h>
#include <stdlib.h>

struct lookup {
    struct dns_server *server;
    struct sockaddr_in client;
    char message[DNS_MESSAGE_MAX];
    struct dns_query query;
    struct buffer ports;
};

int dns_server_start(struct dns_server *server)
{
    struct sockaddr_in local = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    server->socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server->socket < 0 || bind(server->socket, (struct sockaddr *)&local, sizeof local) < 0)
        return -1;
    /* A query that is dropped costs its client seconds. */
    setsockopt(server->socket, SOL_SOCKET, SO_RCVBUF, &(int){MIB}, sizeof(int));
    return egress_listeners_init(&server->listeners);
}

static void lookup_free(struct lookup *lookup)
{
    lookup->server->pending--;
    buffer_free(&lookup->ports);
    free(lookup);
}

/* Any other question than for an IPv4 address has an empty answer, whatever the name. */
static void answer(struct lookup *lookup)
{
    const struct dns_query *query = &lookup->query;
    struct span ports = buffer_span(&lookup->ports);
    scoped_buffer message = {0};
    if (query->wants_ipv4 && !ports.length)
        dns_add_no_such_name(&message, query->question);
    else
        dns_add_answer(&message, query->question,
                       ports.length
                           ? egress_listeners_open(&lookup->server->listeners, query->name, ports)
                           : 0);
    sendto(lookup->server->socket, buffer_data(&message), message.length, 0,
           (struct sockaddr *)&lookup->client, sizeof lookup->client);
    lookup_free(lookup);
}

static void on_ports(struct channel *channel, struct span bytes)
{
    struct lookup *lookup = channel->owner;
    buffer_add(&lookup->ports, bytes);
}

static void on_closed(struct channel *channel, int errnum)
{
    answer(channel->owner);
}

void dns_server_take_query(struct dns_server *server, struct mux *mux)
{
    static const struct channel_ops ops = {.data = on_ports, .closed = on_closed};
    struct lookup *lookup = memory_new(sizeof *lookup);
    lookup->server = server;
    server->pending++;
    ssize_t got = recvfrom(server->socket, lookup->message, sizeof lookup->message, 0,
                           (struct sockaddr *)&lookup->client, &(socklen_t){sizeof lookup->client});
    if (got < 0 || !dns_read_query((struct span){lookup->message, (size_t)got}, &lookup->query))
        lookup_free(lookup);
    else if (lookup->query.wants_ipv4)
        channel_open(mux, CHANNEL_LOOKUP, span_of(lookup->query.name), &ops, lookup);
    else
        answer(lookup);
}
