#include "egress/address.h"

#include "base/buffer.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define V4_AT 12

static const struct address_range mapped = {{{[10] = 0xFF, 0xFF}}, 96};
/* On a host with only IPv6, these lead to the IPv4 address that they end with. */
static const struct address_range translated = {{{0, 0x64, 0xFF, 0x9B}}, 96};

/* The first range that holds an address decides. */
static const struct {
    const char *range, *kind;
} kinds[] = {
    {"0.0.0.0/8", "unspecified"},
    {"10.0.0.0/8", "private"},
    {"100.64.0.0/10", "private"},
    {"127.0.0.0/8", "loopback"},
    {"168.63.129.16", "cloud-internal"}, /* Azure's agent */
    {"169.254.0.0/16", "link-local"},
    {"172.16.0.0/12", "private"},
    {"192.0.0.0/24", "reserved"},
    {"192.0.2.0/24", "reserved"},
    {"192.88.99.0/24", "reserved"},
    {"192.168.0.0/16", "private"},
    {"198.18.0.0/15", "reserved"},
    {"198.51.100.0/24", "reserved"},
    {"203.0.113.0/24", "reserved"},
    {"224.0.0.0/4", "multicast"},
    {"240.0.0.0/4", "reserved"},
    {"0.0.0.0/0", NULL},
    {"::", "unspecified"},
    {"::1", "loopback"},
    {"2001::/23", "reserved"}, /* Teredo among them */
    {"2001:db8::/32", "reserved"},
    {"2002::/16", "reserved"}, /* 6to4 */
    {"3fff::/20", "reserved"},
    {"2000::/3", NULL},
    {"fc00::/7", "private"},
    {"fe80::/10", "link-local"},
    {"ff00::/8", "multicast"},
};

static struct address from_v4(const void *bytes)
{
    struct address address = mapped.first;
    memcpy(address.bytes + V4_AT, bytes, sizeof(struct in_addr));
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    *address = mapped.first;
    if (inet_pton(AF_INET, text, address->bytes + V4_AT) == 1)
        return true;
    size_t length = strlen(text);
    bool has_brackets = text[0] == '[' && text[length - 1] == ']';
    scoped_string bare =
        span_copy(has_brackets ? (struct span){text + 1, length - 2} : span_of(text));
    return inet_pton(AF_INET6, bare, address->bytes) == 1;
}

bool address_parse_range(const char *text, struct address_range *range)
{
    scoped_string first = string_copy(text);
    char *bits = strchr(first, '/');
    range->bits = ADDRESS_BITS;
    if (bits) {
        *bits++ = '\0';
        if (!bits[0] || strlen(bits) > 3 || bits[strspn(bits, "0123456789")])
            return false;
        range->bits = (unsigned)strtoul(bits, NULL, 10) + (strchr(first, ':') ? 0 : mapped.bits);
    }
    return range->bits <= ADDRESS_BITS && address_parse(first, &range->first);
}

bool address_from_socket(const struct sockaddr *socket, struct address *address)
{
    if (socket->sa_family == AF_INET)
        *address = from_v4(&((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        memcpy(address, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof *address);
    return socket->sa_family == AF_INET || socket->sa_family == AF_INET6;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {0};
    char bare[INET6_ADDRSTRLEN];
    if (address_within(address, &mapped))
        inet_ntop(AF_INET, address->bytes + V4_AT, out.text, sizeof out.text);
    else if (inet_ntop(AF_INET6, address->bytes, bare, sizeof bare))
        snprintf(out.text, sizeof out.text, "[%s]", bare);
    return out;
}

bool address_within(const struct address *address, const struct address_range *range)
{
    for (unsigned bit = 0; bit < range->bits; bit++) {
        if ((address->bytes[bit / 8] ^ range->first.bytes[bit / 8]) & (0x80 >> bit % 8))
            return false;
    }
    return true;
}

const char *address_special_kind(const struct address *address)
{
    struct address meant =
        address_within(address, &translated) ? from_v4(address->bytes + V4_AT) : *address;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct address_range range;
        if (!address_parse_range(kinds[i].range, &range))
            abort();
        if (address_within(&meant, &range))
            return kinds[i].kind;
    }
    return "reserved";
}
