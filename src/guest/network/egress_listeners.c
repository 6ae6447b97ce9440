#include "guest/network/egress_listeners.h"

#include "base/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#define DOORS_MAX 256
/* 127.64.0.0/10, which is too wide for an address to come round again while it is remembered. */
#define FIRST_ADDRESS 0x7F400001U
#define ADDRESS_COUNT 0x3FFFFEU

struct door {
    char *name; /* NULL while this place is free */
    uint32_t address, port;
    int fd;
    uint64_t last_used;
};

int egress_listeners_init(struct egress_listeners *doors)
{
    doors->items = memory_new(DOORS_MAX * sizeof *doors->items);
    return doors->knocks = epoll_create1(EPOLL_CLOEXEC);
}

/* Port 0 stands for any. */
static struct door *find(struct egress_listeners *doors, const char *name, uint32_t port)
{
    for (struct door *door = doors->items; door < doors->items + DOORS_MAX; door++) {
        if (door->name && strcasecmp(door->name, name) == 0 && (!port || door->port == port))
            return door;
    }
    return NULL;
}

static struct door *vacate(struct egress_listeners *doors)
{
    struct door *idlest = doors->items;
    for (struct door *door = doors->items; door < doors->items + DOORS_MAX; door++)
        idlest = door->last_used < idlest->last_used ? door : idlest;
    if (idlest->name) {
        epoll_ctl(doors->knocks, EPOLL_CTL_DEL, idlest->fd, NULL);
        fd_close(&idlest->fd);
        string_cleanup(&idlest->name);
    }
    *idlest = (struct door){0};
    return idlest;
}

/* This fails if the program has the port already. The engine then notes that nothing came. */
static struct door *open_door(struct egress_listeners *doors, const char *name, uint32_t address,
                              uint32_t port)
{
    struct sockaddr_in place = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(address)}};
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&place, sizeof place) < 0 || listen(fd, SOMAXCONN) < 0)
        return NULL;
    struct door *door = vacate(doors);
    if (epoll_ctl(doors->knocks, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {door}}) < 0)
        return NULL;
    *door = (struct door){string_copy(name), address, port, fd_take(&fd), 0};
    return door;
}

uint32_t egress_listeners_open(struct egress_listeners *doors, const char *name, struct span ports)
{
    const struct door *known = find(doors, name, 0);
    uint32_t address =
        known ? known->address : FIRST_ADDRESS + doors->addresses_given++ % ADDRESS_COUNT;
    for (uint32_t port; span_take_u32(&ports, &port);) {
        struct door *door = find(doors, name, port);
        if (door || (door = open_door(doors, name, address, port)))
            door->last_used = ++doors->clock;
    }
    return address;
}

bool egress_listeners_have_room(const struct relays *relays)
{
    return relay_count(relays, CHANNEL_CONNECTION) < CONNECTION_RELAYS_MAX;
}

void egress_listeners_accept(struct egress_listeners *doors, struct mux *mux, struct relays *relays)
{
    struct epoll_event knock;
    while (egress_listeners_have_room(relays) && epoll_wait(doors->knocks, &knock, 1, 0) == 1) {
        struct door *door = knock.data.ptr;
        int fd = accept4(door->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        door->last_used = ++doors->clock;
        scoped_buffer detail = {0};
        buffer_add_u32(&detail, door->port);
        buffer_add_text(&detail, door->name);
        relay_add(relays, channel_open(mux, CHANNEL_CONNECTION, buffer_span(&detail), NULL, NULL),
                  CHANNEL_CONNECTION, fd, RELAY_BOTH);
    }
}
