#include "guest/network/egress_listeners.h"

#include "base/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#define LISTENERS_MAX 256
/* 127.64.0.0/10, which is too wide for an address to come round again while it is remembered. */
#define FIRST_ADDRESS 0x7F400001U
#define ADDRESS_COUNT 0x3FFFFEU

struct listener {
    char *name; /* NULL while this slot is free */
    uint32_t address, port;
    int fd;
    uint64_t last_used;
};

int egress_listeners_init(struct egress_listeners *listeners)
{
    listeners->items = memory_new(LISTENERS_MAX * sizeof *listeners->items);
    return listeners->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
}

/* Port 0 stands for any. */
static struct listener *find(struct egress_listeners *listeners, const char *name, uint32_t port)
{
    for (struct listener *listener = listeners->items; listener < listeners->items + LISTENERS_MAX;
         listener++) {
        if (listener->name && strcasecmp(listener->name, name) == 0 &&
            (!port || listener->port == port))
            return listener;
    }
    return NULL;
}

static struct listener *evict_least_recent(struct egress_listeners *listeners)
{
    struct listener *oldest = listeners->items;
    for (struct listener *listener = listeners->items; listener < listeners->items + LISTENERS_MAX;
         listener++)
        oldest = listener->last_used < oldest->last_used ? listener : oldest;
    if (oldest->name) {
        epoll_ctl(listeners->epoll_fd, EPOLL_CTL_DEL, oldest->fd, NULL);
        fd_close(&oldest->fd);
        string_cleanup(&oldest->name);
    }
    *oldest = (struct listener){0};
    return oldest;
}

/* This fails if the program has the port already. The engine then notes that nothing came. */
static struct listener *open_listener(struct egress_listeners *listeners, const char *name,
                                      uint32_t address, uint32_t port)
{
    struct sockaddr_in local = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(address)}};
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&local, sizeof local) < 0 || listen(fd, SOMAXCONN) < 0)
        return NULL;
    struct listener *listener = evict_least_recent(listeners);
    if (epoll_ctl(listeners->epoll_fd, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){EPOLLIN, {listener}}) < 0)
        return NULL;
    *listener = (struct listener){string_copy(name), address, port, fd_take(&fd), 0};
    return listener;
}

uint32_t egress_listeners_open(struct egress_listeners *listeners, const char *name,
                               struct span ports)
{
    const struct listener *known = find(listeners, name, 0);
    uint32_t address =
        known ? known->address : FIRST_ADDRESS + listeners->addresses_given++ % ADDRESS_COUNT;
    for (uint32_t port; span_take_u32(&ports, &port);) {
        struct listener *listener = find(listeners, name, port);
        if (listener || (listener = open_listener(listeners, name, address, port)))
            listener->last_used = ++listeners->clock;
    }
    return address;
}

bool egress_listeners_have_room(const struct relays *relays)
{
    return relay_count(relays, CHANNEL_CONNECTION) < CONNECTION_RELAYS_MAX;
}

void egress_listeners_accept(struct egress_listeners *listeners, struct mux *mux,
                             struct relays *relays)
{
    struct epoll_event event;
    while (egress_listeners_have_room(relays) &&
           epoll_wait(listeners->epoll_fd, &event, 1, 0) == 1) {
        struct listener *listener = event.data.ptr;
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        listener->last_used = ++listeners->clock;
        scoped_buffer detail = {0};
        buffer_add_u32(&detail, listener->port);
        buffer_add_text(&detail, listener->name);
        relay_add(relays, channel_open(mux, CHANNEL_CONNECTION, buffer_span(&detail), NULL, NULL),
                  CHANNEL_CONNECTION, fd, RELAY_BOTH);
    }
}
