/* The connections of an HTTP server: which has been silent longest, and which have hung up. No call
 * costs more because other connections are idle. */
#pragma once

#include "base/error.h"
#include "loop/watch.h"

#include <sys/queue.h>

struct peer {
    bool has_hung_up;  /* though bytes of its may be unread */
    bool waits_for_us; /* for the server to set */
    /* Private. */
    TAILQ_ENTRY(peer) link;
    LIST_ENTRY(peer) ending_link;
    int fd;
    bool is_ending, is_dropped;
};

struct peers {
    size_t count; /* less those that are dropped */
    /* Private. */
    TAILQ_HEAD(, peer) by_silence; /* the longest first */
    LIST_HEAD(, peer) ending;      /* have hung up, and their last bytes are unread */
    int hangups_fd;
    struct watch *watch;
};

int peers_init(struct peers *peers, uv_loop_t *loop, struct error *err);
/* Once all have been removed. */
void peers_free(struct peers *peers);

/* Borrows `fd`. Remove the peer before that is closed. */
struct peer *peers_add(struct peers *peers, int fd);
void peers_remove(struct peers *peers, struct peer *peer);
void peers_note_activity(struct peers *peers, struct peer *peer);
/* Shuts its socket down, so that the server's next read or write of it fails. */
void peers_drop(struct peers *peers, struct peer *peer);
/* Drops the one that has been silent longest, of those that do not wait for us. */
void peers_drop_longest_silent(struct peers *peers);
/* libmicrohttpd waits for edges, and misses an end of file that came together with the last bytes.
 * Call this after it has read, to make a new edge. */
void peers_signal_missed_ends(struct peers *peers);
