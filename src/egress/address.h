/* IP addresses and ranges, and which of them are public. Nothing here does I/O. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* An IPv4 address is held in its mapped form, so that both spellings of it are one value. */
struct address {
    unsigned char bytes[16];
};

struct address_range {
    struct address first;
    unsigned bits; /* of the 128 */
};
#define ADDRESS_BITS 128

/* As it stands in a URL: IPv6 has brackets. */
struct address_text {
    char text[INET6_ADDRSTRLEN + 2];
};

/* Dotted IPv4, or IPv6 with or without brackets. */
bool address_parse(const char *text, struct address *address);
/* An address alone, or ADDRESS/BITS. */
bool address_parse_range(const char *text, struct address_range *range);
/* Returns false for a family that is not IP. */
bool address_from_socket(const struct sockaddr *socket, struct address *address);
struct address_text address_format(const struct address *address);

bool address_within(const struct address *address, const struct address_range *range);
/* NULL for a public address. Otherwise its kind: "loopback", "private" and so on. */
const char *address_special_kind(const struct address *address);
