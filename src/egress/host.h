/* Host names, ports and URLs, as a user writes them and as a guest sends them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define HOST_NAME_LENGTH_MAX 253
#define PORT_HTTP 80
#define PORT_HTTPS 443

/* In lower case, with no dot at its end. */
struct host_name {
    char text[HOST_NAME_LENGTH_MAX + 1];
};

struct host_port {
    struct host_name host; /* in a URL, it may be an address */
    uint16_t port;
};

struct url {
    bool is_secure;
    struct host_port server;
    char *path; /* with no slash at its end, so perhaps empty; for free() */
};

/* Refuses whatever a resolver or a URL parser could take for an address. */
bool host_name_parse(struct span text, struct host_name *name);
/* Whether `name` lies beneath `domain`, at any depth. */
bool host_name_is_beneath(const char *name, const char *domain);

/* Cuts ":PORT" off the end. `port` is left alone if there is none. False for a bad one. */
bool host_take_port(struct span *text, uint16_t *port);
/* A name that a program is to use. The error says what to write instead. */
int host_name_read(struct span text, struct host_name *name, struct error *err);
/* The error does not repeat the URL, which may hold a secret. */
int url_parse(const char *text, struct url *url, struct error *err);
/* Adds `text` with each %XX undone. */
void url_decode(struct span text, struct buffer *out);
