/* An MCP session is one user's, and over HTTP the users are many. So each gets a session of their
 * own, by the best name that the protocol has for them. */
#pragma once

#include "front/mcp/server.h"

enum session_kind {
    SESSION_BY_HEADER,  /* before MCP_MODERN; its name is the Mcp-Session-Id */
    SESSION_BY_SANDBOX, /* its name is a sandbox_id */
    SESSION_STATELESS,  /* for one message that has neither */
    SESSION_KIND_COUNT,
};

struct http_session {
    enum session_kind kind;
    char *name;           /* NULL if it cannot be found, and so ends with its last request */
    const char *revision; /* that `initialize` has agreed on */
    struct mcp_session *session;
    LIST_HEAD(, mcp_http_request) requests;
    /* Private. */
    TAILQ_ENTRY(http_session) link;
    const struct owner *owner;
    uint64_t idle_since_ms;
    bool is_idle;
};

struct http_sessions {
    struct service *service;
    struct owner *stateless_owner;
    struct {
        struct map by_name;
        TAILQ_HEAD(, http_session) idle; /* the longest first */
        size_t idle_count;
    } kinds[SESSION_KIND_COUNT];
};

void http_sessions_init(struct http_sessions *sessions, struct service *service);
/* `name` is NULL for a stateless one. Call http_sessions_update after adding a request. */
struct http_session *http_sessions_open(struct http_sessions *sessions, enum session_kind kind,
                                        const char *name);
/* NULL if there is none. */
struct http_session *http_sessions_find(const struct http_sessions *sessions,
                                        enum session_kind kind, const char *name);
/* It is found no more. */
void http_sessions_forget(struct http_sessions *sessions, struct http_session *session);
/* After its requests have changed, or it was forgotten. It may be gone afterwards. With too many
 * idle ones of its kind, the one that has been idle longest is closed, unless it may have a
 * background job. */
void http_sessions_update(struct http_sessions *sessions, struct http_session *session);
void http_sessions_expire(struct http_sessions *sessions);
/* After the last request has ended. */
void http_sessions_close_all(struct http_sessions *sessions);
