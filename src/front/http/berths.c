#include "base/timestamp.h"
#include "front/http/server.h"
#include "sandbox/status.h"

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
                            berth->sandbox->options.labels));
}

struct berth *berth_add(struct server *server, struct sandbox *sandbox, bool is_borrowed)
{
    struct berth *berth = memory_new(sizeof *berth);
    *berth = (struct berth){
        .id = id_new("box"),
        .opened_at = timestamp_now(),
        .sandbox = sandbox,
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

struct berth *berth_of(const struct server *server, const struct sandbox *sandbox)
{
    struct berth *berth = TAILQ_FIRST(&server->berths.all);
    while (berth && berth->sandbox != sandbox)
        berth = TAILQ_NEXT(berth, others);
    return berth;
}

json_t *berth_describe(const struct server *server, const struct berth *berth)
{
    // clang-format off
    return json_pack("{ss ss ss ss sO so}",
        "id", berth->id.text,
        "front", berth->is_borrowed ? "mcp" : "http",
        "status", sandbox_is_busy(berth->sandbox) ? "busy" : "idle",
        "opened_at", berth->opened_at.text,
        "labels", berth->sandbox->options.labels,
        "stats", sandbox_describe_usage(berth->sandbox));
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
        sandbox_close(berth->sandbox, NULL, NULL);
    TAILQ_REMOVE(&server->berths.all, berth, others);
    server->berths.count--;
    free(berth);
}

void berths_expire(struct server *server)
{
    uint64_t now_ms = server_now_ms(server);
    for (struct berth *berth = TAILQ_FIRST(&server->berths.all), *next; berth; berth = next) {
        next = TAILQ_NEXT(berth, others);
        if (berth->is_borrowed || berth->install || sandbox_is_busy(berth->sandbox))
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
