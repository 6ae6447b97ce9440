/* Each listener stands for one port of one name, at a loopback address of that name's
 * own. It keeps the program from listening on that port of every address, so it is opened only when
 * the name is looked up. When there are too many, the one that has been idle longest is closed. */
#pragma once

#include "guest/relay.h"

struct egress_listeners {
    int epoll_fd; /* readable when a connection waits */
    /* Private. */
    struct listener *items;
    uint32_t addresses_given;
    uint64_t clock;
};

/* Returns -1 with errno set. */
int egress_listeners_init(struct egress_listeners *listeners);
/* `ports` are u32s. Returns the name's address, in host order. */
uint32_t egress_listeners_open(struct egress_listeners *listeners, const char *name,
                               struct span ports);
/* Gives each waiting connection a channel, while `relays` has room. */
void egress_listeners_accept(struct egress_listeners *listeners, struct mux *mux,
                             struct relays *relays);
bool egress_listeners_have_room(const struct relays *relays);
