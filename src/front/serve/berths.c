#include "front/serve/server.h"
#include "sandbox/glance.h"

#include <stdlib.h>
#include <string.h>

int berths_check_room(const struct server *server, struct error *err)
{
    if (server->berths.count < server->settings->max_sandboxes)
        return 0;
    return fail(err, 0, "%zu sandboxes are open, which is the server's limit",
                server->berths.count);
}

/* `why` may be NULL. */
static void record(struct server *server, const struct berth *berth, const char *event,
                   const char *why)
{
    chronicle_add(&server->chronicle, event,
                  json_pack("{ss ss* sO}", "sandbox", berth->id.text, "reason", why, "labels",
                            berth->session->options.labels));
}

struct berth *berth_add(struct server *server, struct session *session, bool is_borrowed)
{
    struct berth *berth = memory_new(sizeof *berth);
    *berth = (struct berth){
        .id = stamp_id("box"),
        .opened_at = stamp_now(),
        .session = session,
        .is_borrowed = is_borrowed,
        .used_at_ms = server_now_ms(server),
    };
    TAILQ_INSERT_TAIL(&server->berths.all, berth, others);
    server->berths.count++;
    record(server, berth, "opened", NULL);
    return berth;
}

struct berth *berth_find(const struct server *server, const char *id)
{
    struct berth *berth = TAILQ_FIRST(&server->berths.all);
    while (berth && (berth->is_closing || strcmp(berth->id.text, id) != 0))
        berth = TAILQ_NEXT(berth, others);
    return berth;
}

struct berth *berth_of(const struct server *server, const struct session *session)
{
    struct berth *berth = TAILQ_FIRST(&server->berths.all);
    while (berth && berth->session != session)
        berth = TAILQ_NEXT(berth, others);
    return berth;
}

json_t *berth_describe(const struct server *server, const struct berth *berth)
{
    // clang-format off
    return json_pack("{ss ss ss ss sO so}",
        "id", berth->id.text,
        "front", berth->is_borrowed ? "mcp" : "http",
        "status", glance_is_busy(berth->session) ? "busy" : "idle",
        "opened_at", berth->opened_at.text,
        "labels", berth->session->options.labels,
        "stats", glance_describe_usage(berth->session));
    // clang-format on
}

void berth_close(struct server *server, struct berth *berth, const char *why)
{
    if (!berth->is_closing)
        record(server, berth, "closed", why);
    berth->is_closing = true;
    if (berth->install) {
        install_cancel(berth->install);
        return;
    }
    if (!berth->is_borrowed)
        session_close(berth->session, NULL, NULL);
    TAILQ_REMOVE(&server->berths.all, berth, others);
    server->berths.count--;
    free(berth);
}

void berths_expire(struct server *server)
{
    uint64_t now_ms = server_now_ms(server);
    for (struct berth *berth = TAILQ_FIRST(&server->berths.all), *next; berth; berth = next) {
        next = TAILQ_NEXT(berth, others);
        if (berth->is_borrowed || berth->install || glance_is_busy(berth->session))
            berth->used_at_ms = now_ms;
        else if (now_ms - berth->used_at_ms >= server->settings->idle_ms)
            berth_close(server, berth, "idle");
    }
}

void berths_close_all(struct server *server)
{
    for (struct berth *berth = TAILQ_FIRST(&server->berths.all), *next; berth; berth = next) {
        next = TAILQ_NEXT(berth, others);
        if (!berth->is_borrowed && !berth->is_closing)
            berth_close(server, berth, "shutdown");
    }
}
