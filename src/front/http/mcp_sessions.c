#include "front/http/mcp_sessions.h"

#include "service/service.h"

#include <stdlib.h>

#define IDLE_MAX 1000 /* of each kind */

void http_sessions_init(struct http_sessions *sessions, struct service *service)
{
    sessions->service = service;
    sessions->stateless_owner = owner_new(service, &mcp_stateless_policy);
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++)
        TAILQ_INIT(&sessions->kinds[kind].idle);
}

struct http_session *http_sessions_open(struct http_sessions *sessions, enum session_kind kind,
                                        const char *name)
{
    struct http_session *session = memory_new(sizeof *session);
    session->kind = kind;
    struct owner *owner = name ? owner_new(sessions->service, &mcp_user_policy)
                               : owner_hold(sessions->stateless_owner);
    session->owner = owner;
    session->session = mcp_session_new(owner);
    if (name) {
        session->name = string_copy(name);
        map_set(&sessions->kinds[kind].by_name, span_of(name), session);
    }
    return session;
}

struct http_session *http_sessions_find(const struct http_sessions *sessions,
                                        enum session_kind kind, const char *name)
{
    return map_get(&sessions->kinds[kind].by_name, span_of(name));
}

void http_sessions_forget(struct http_sessions *sessions, struct http_session *session)
{
    if (session->name)
        map_remove(&sessions->kinds[session->kind].by_name, span_of(session->name), session);
    string_replace(&session->name, NULL);
}

static void leave_idle_list(struct http_sessions *sessions, struct http_session *session)
{
    if (session->is_idle)
        TAILQ_REMOVE(&sessions->kinds[session->kind].idle, session, link);
    sessions->kinds[session->kind].idle_count -= session->is_idle;
    session->is_idle = false;
}

static void close_session(struct http_sessions *sessions, struct http_session *session)
{
    leave_idle_list(sessions, session);
    http_sessions_forget(sessions, session);
    mcp_session_close(session->session);
    free(session);
}

/* Those beyond the limit, and those that have been idle for `idle_ms`, as their sandboxes have. */
static void close_idle(struct http_sessions *sessions, uint64_t idle_ms)
{
    uint64_t now_ms = service_now_ms(sessions->service);
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        struct http_session *each = TAILQ_FIRST(&sessions->kinds[kind].idle), *next;
        for (; each && (sessions->kinds[kind].idle_count > IDLE_MAX ||
                        now_ms - each->idle_since_ms >= idle_ms);
             each = next) {
            next = TAILQ_NEXT(each, link);
            bool is_surplus = sessions->kinds[kind].idle_count > IDLE_MAX;
            if (is_surplus ? !owner_may_have_jobs(each->owner)
                           : owner_has_only_idle_sandboxes(each->owner))
                close_session(sessions, each);
        }
    }
}

void http_sessions_update(struct http_sessions *sessions, struct http_session *session)
{
    leave_idle_list(sessions, session);
    if (!LIST_EMPTY(&session->requests))
        return;
    if (!session->name) {
        close_session(sessions, session);
        return;
    }
    session->is_idle = true;
    session->idle_since_ms = service_now_ms(sessions->service);
    TAILQ_INSERT_TAIL(&sessions->kinds[session->kind].idle, session, link);
    sessions->kinds[session->kind].idle_count++;
    close_idle(sessions, UINT64_MAX);
}

void http_sessions_expire(struct http_sessions *sessions)
{
    close_idle(sessions, sessions->service->limits->idle_ms);
}

void http_sessions_close_all(struct http_sessions *sessions)
{
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        for (struct http_session *each = TAILQ_FIRST(&sessions->kinds[kind].idle), *next; each;
             each = next) {
            next = TAILQ_NEXT(each, link);
            close_session(sessions, each);
        }
    }
    owner_release(sessions->stateless_owner);
}
