#include "http/peers.h"

#include "base/fd.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define EVENTS_AT_ONCE 64

static void note_hangup(struct peers *peers, struct peer *peer)
{
    peer->has_hung_up = peer->is_ending = true;
    LIST_INSERT_HEAD(&peers->ending, peer, ending_link);
}

static void on_hangups(void *owner)
{
    struct peers *peers = owner;
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(peers->hangups_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        note_hangup(peers, events[i].data.ptr);
    peers_signal_missed_ends(peers);
}

int peers_init(struct peers *peers, uv_loop_t *loop, struct error *err)
{
    *peers = (struct peers){.hangups_fd = epoll_create1(EPOLL_CLOEXEC)};
    if (peers->hangups_fd < 0)
        return fail(err, errno, "cannot watch HTTP connections");
    TAILQ_INIT(&peers->by_silence);
    peers->watch = watch_new(loop, peers->hangups_fd, UV_READABLE, on_hangups, peers);
    watch_enable(peers->watch, true);
    return 0;
}

void peers_free(struct peers *peers)
{
    watch_free(peers->watch);
    fd_close(&peers->hangups_fd);
}

struct peer *peers_add(struct peers *peers, int fd)
{
    struct peer *peer = memory_new(sizeof *peer);
    struct epoll_event once = {EPOLLRDHUP | EPOLLONESHOT, {.ptr = peer}};
    peer->fd = fd;
    TAILQ_INSERT_TAIL(&peers->by_silence, peer, link);
    peers->count++;
    if (epoll_ctl(peers->hangups_fd, EPOLL_CTL_ADD, fd, &once) < 0)
        peers_drop(peers, peer); /* since nothing would cancel its work if it hung up */
    return peer;
}

static void unlist(struct peers *peers, struct peer *peer)
{
    if (peer->is_dropped)
        return;
    peer->is_dropped = true;
    TAILQ_REMOVE(&peers->by_silence, peer, link);
    peers->count--;
}

void peers_remove(struct peers *peers, struct peer *peer)
{
    epoll_ctl(peers->hangups_fd, EPOLL_CTL_DEL, peer->fd, NULL);
    unlist(peers, peer);
    if (peer->is_ending)
        LIST_REMOVE(peer, ending_link);
    free(peer);
}

void peers_note_activity(struct peers *peers, struct peer *peer)
{
    if (peer->is_dropped)
        return;
    TAILQ_REMOVE(&peers->by_silence, peer, link);
    TAILQ_INSERT_TAIL(&peers->by_silence, peer, link);
}

void peers_drop(struct peers *peers, struct peer *peer)
{
    unlist(peers, peer);
    /* Otherwise the kernel would keep what is unsent, for a client that does not read. */
    setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    shutdown(peer->fd, SHUT_RDWR);
}

void peers_drop_longest_silent(struct peers *peers)
{
    struct peer *peer = TAILQ_FIRST(&peers->by_silence);
    while (peer && peer->waits_for_us)
        peer = TAILQ_NEXT(peer, link);
    if (peer)
        peers_drop(peers, peer);
}

void peers_signal_missed_ends(struct peers *peers)
{
    for (struct peer *peer = LIST_FIRST(&peers->ending), *next; peer; peer = next) {
        next = LIST_NEXT(peer, ending_link);
        if (recv(peer->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
            continue;
        peer->is_ending = false;
        LIST_REMOVE(peer, ending_link);
        shutdown(peer->fd, SHUT_RD);
    }
}
