#include "egress/host.h"

#include "egress/address.h"

#include <ctype.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LABEL_MAX 63
#define DIGITS "0123456789"

static bool is_number(const char *label)
{
    bool is_hex = strncmp(label, "0x", 2) == 0;
    return !label[is_hex ? 2 + strspn(label + 2, DIGITS "abcdef") : strspn(label, DIGITS)];
}

bool host_name_parse(struct span text, struct host_name *name)
{
    text.length -= text.length && text.data[text.length - 1] == '.';
    if (text.length > HOST_NAME_LENGTH_MAX || memchr(text.data, '\0', text.length))
        return false;
    *name = (struct host_name){0};
    for (size_t i = 0; i < text.length; i++)
        name->text[i] = (char)tolower((unsigned char)text.data[i]);
    for (const char *label = name->text;; label++) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_");
        if (!length || length > LABEL_MAX)
            return false;
        if (label[length] != '.')
            return !label[length] && !is_number(label);
        label += length;
    }
}

bool host_name_is_beneath(const char *name, const char *domain)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (strcmp(dot + 1, domain) == 0)
            return true;
    }
    return false;
}

bool host_take_port(struct span *text, uint16_t *port)
{
    scoped_string whole = span_copy(*text);
    const char *colon = strrchr(whole, ':');
    /* The colons of an IPv6 address start no port. */
    if (!colon || (colon != strchr(whole, ':') && colon[-1] != ']'))
        return true;
    unsigned long number = strtoul(colon + 1, NULL, 10);
    text->length = (size_t)(colon - whole);
    *port = (uint16_t)number;
    return !colon[1 + strspn(colon + 1, DIGITS)] && number && number <= UINT16_MAX;
}

int host_name_read(struct span text, struct host_name *name, struct error *err)
{
    scoped_string given = span_copy(text);
    struct address_range range;
    bool is_name = host_name_parse(text, name);
    if (address_parse_range(given, &range))
        return fail_config(err, 0,
                           "a sandbox reaches hosts by name only; give this address a name in "
                           "extra_hosts, and use that");
    if (!is_name)
        return fail_config(err, 0,
                           "a host's name is letters, digits and dashes, with dots between; write "
                           "other letters in their xn-- form");
    if (strcmp(name->text, "localhost") == 0 || host_name_is_beneath(name->text, "localhost"))
        return fail_config(err, 0,
                           "localhost is the sandbox itself; for the host's, give 127.0.0.1 "
                           "another name in extra_hosts");
    return 0;
}

static bool read_server(struct span authority, struct host_port *server)
{
    if (!host_take_port(&authority, &server->port))
        return false;
    scoped_string host = span_copy(authority);
    struct address address;
    if (!address_parse(host, &address))
        return host_name_parse(authority, &server->host);
    snprintf(server->host.text, sizeof server->host.text, "%s", address_format(&address).text);
    return host[0] == '[' || !strchr(host, ':');
}

int url_parse(const char *text, struct url *url, struct error *err)
{
    url->is_secure = strncasecmp(text, "https://", 8) == 0;
    if (!url->is_secure && strncasecmp(text, "http://", 7) != 0)
        return fail_config(err, 0, "it must start with https:// or http://");
    struct span path = span_of(strstr(text, "://") + 3);
    struct span authority = span_take(&path, strcspn(path.data, "/"));
    for (const char *next = text; *next; next++) {
        if (!isgraph((unsigned char)*next) || strchr("?#\\", *next))
            return fail_config(err, 0, "it may have a path, but no query, fragment or space");
    }
    if (memchr(authority.data, '@', authority.length))
        return fail_config(err, 0, "a login belongs in the headers");
    url->server.port = url->is_secure ? PORT_HTTPS : PORT_HTTP;
    if (!read_server(authority, &url->server))
        return fail_config(err, 0, "its host or its port is malformed");
    while (path.length && path.data[path.length - 1] == '/')
        path.length--;
    url->path = span_copy(path);
    return 0;
}

void url_decode(struct span text, struct buffer *out)
{
    while (text.length) {
        unsigned char byte;
        bool is_escape = text.length >= 3 && text.data[0] == '%' &&
                         sodium_hex2bin(&byte, 1, text.data + 1, 2, NULL, NULL, NULL) == 0;
        buffer_add(out, is_escape ? (struct span){(char *)&byte, 1} : (struct span){text.data, 1});
        span_take(&text, is_escape ? 3 : 1);
    }
}
