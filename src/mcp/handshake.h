/* Finds the revision that a server speaks: by `server/discover`, and failing that by `initialize`.
 * A server that is only slow to start is asked both ways, and its first good answer stands. */
#pragma once

#include "mcp/connection.h"

struct handshake {
    /* Called once, and not before handshake_start returns. With the server's capabilities, when the
     * connection has its revision, or else with a failure that has the server as its subject. */
    void (*done)(void *owner, const json_t *capabilities, const char *failure);
    void *owner;
    /* Private. */
    struct connection *connection;
    struct request probe, initialize;
    struct timer *timer;
};

/* Set the public fields first. Some old servers die of any first request but `initialize`. */
void handshake_start(struct handshake *handshake, uv_loop_t *loop, struct connection *connection,
                     bool skips_probe);
/* Does nothing unless it is under way. */
void handshake_stop(struct handshake *handshake);
