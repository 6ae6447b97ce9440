/* The sandboxes that are open, whichever front opened them. */
#pragma once

#include "base/id.h"
#include "base/timestamp.h"
#include "front/install.h"

struct server;

struct berth {
    TAILQ_ENTRY(berth) others;
    struct id id;
    struct timestamp opened_at;
    struct sandbox *sandbox;
    bool is_borrowed;        /* an MCP service owns the session, and says when it ends */
    struct install *install; /* while one is under way; closing waits for it */
    bool is_closing;
    uint64_t used_at_ms;
};

struct berths {
    TAILQ_HEAD(, berth) all; /* oldest first */
    size_t count;
};

int berths_check_room(const struct server *server, struct error *err);
/* Takes the session, unless it is borrowed. */
struct berth *berth_add(struct server *server, struct sandbox *sandbox, bool is_borrowed);
/* These return NULL if there is none. */
struct berth *berth_find(const struct server *server, const char *id);
struct berth *berth_of(const struct server *server, const struct sandbox *sandbox);
json_t *berth_describe(const struct server *server, const struct berth *berth);
/* `why` is for the log. The berth may be gone after this. */
void berth_close(struct server *server, struct berth *berth, const char *why);
/* These leave the borrowed ones alone. */
void berths_expire(struct server *server);
void berths_close_all(struct server *server);
