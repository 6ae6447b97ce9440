/* An MCP service takes all its peers for one user, and over HTTP they are many. So each user gets
 * a service of their own, in a booth, by the best name that the protocol has for them. */
#pragma once

#include "front/mcp/server.h"

#include <sys/queue.h>

struct server;

enum booth_kind {
    BOOTH_SESSION, /* before MCP_MODERN; its name is the Mcp-Session-Id */
    BOOTH_NAMED,   /* its name is a sandbox_id */
    BOOTH_PASSING, /* for a call with neither: its sandbox ends with the call, and only its
                      history lasts. It is named after the call if the answer was lost. */
};

struct booth {
    enum booth_kind kind;
    char *name;           /* may be NULL */
    const char *revision; /* that a session has agreed on */
    struct mcp_service *service;
    LIST_HEAD(, post) posts; /* it is not closed while it has any */
    uint64_t used_at_ms;
    bool has_ended; /* so it is found no more, and is closed soon */
    TAILQ_ENTRY(booth) others;
};

struct booths {
    TAILQ_HEAD(, booth) all; /* oldest first */
    struct mcp_setup setup;
    /* The effects of passing calls that failed, in this idle timeout and in the one before. */
    struct journal unfinished[2];
    uint64_t aged_at_ms;
};

void booths_init(struct server *server);
/* `name` may be NULL. With too many of its kind, the one that has been idle longest makes room. */
struct booth *booth_open(struct server *server, enum booth_kind kind, const char *name,
                         struct error *err);
/* These return NULL if there is none. */
struct booth *booth_find(const struct server *server, enum booth_kind kind, const char *name);
struct booth *booth_that_ran(const struct server *server, const char *run);
void booths_expire(struct server *server);
/* After the last post has ended. */
void booths_close_all(struct server *server);
