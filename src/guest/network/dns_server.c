#include "guest/network/dns_server.h"

#include "guest/network/dns.h"

#include <netinet/in.h>
#include <stdlib.h>

#define PENDING_MAX 64

struct lookup {
    struct dns_server *names;
    struct sockaddr_in asker;
    char message[DNS_MESSAGE_MAX];
    struct dns_query query;
    struct buffer ports;
};

int dns_server_start(struct dns_server *names)
{
    struct sockaddr_in place = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    names->socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (names->socket < 0 || bind(names->socket, (struct sockaddr *)&place, sizeof place) < 0)
        return -1;
    /* A query that is dropped costs its asker seconds. */
    setsockopt(names->socket, SOL_SOCKET, SO_RCVBUF, &(int){MIB}, sizeof(int));
    return egress_listeners_init(&names->doors);
}

int dns_server_interest(const struct dns_server *names)
{
    return names->pending < PENDING_MAX ? names->socket : -1;
}

static void lookup_free(struct lookup *lookup)
{
    lookup->names->pending--;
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
        dns_add_answer(
            &message, query->question,
            ports.length ? egress_listeners_open(&lookup->names->doors, query->name, ports) : 0);
    sendto(lookup->names->socket, buffer_data(&message), message.length, 0,
           (struct sockaddr *)&lookup->asker, sizeof lookup->asker);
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

void dns_server_take_query(struct dns_server *names, struct mux *mux)
{
    static const struct channel_ops ops = {.data = on_ports, .closed = on_closed};
    struct lookup *lookup = memory_new(sizeof *lookup);
    lookup->names = names;
    names->pending++;
    ssize_t got = recvfrom(names->socket, lookup->message, sizeof lookup->message, 0,
                           (struct sockaddr *)&lookup->asker, &(socklen_t){sizeof lookup->asker});
    if (got < 0 || !dns_read_query((struct span){lookup->message, (size_t)got}, &lookup->query))
        lookup_free(lookup);
    else if (lookup->query.wants_ipv4)
        channel_open(mux, CHANNEL_LOOKUP, span_of(lookup->query.name), &ops, lookup);
    else
        answer(lookup);
}
