#include "front/http/server.h"

#include "gate/replay/journal_merge.h"
#include "gate/replay/summary.h"

#include <stdlib.h>
#include <string.h>

#define IDLE_BOOTHS_MAX 1000 /* of each kind */

/* What a service asks of the server */

static int apply_options(void *server, struct options *options, struct error *err)
{
    return settings_apply_options(((struct server *)server)->settings, options, err);
}

static int apply_gate(void *server, struct gate_settings *gate, struct error *err)
{
    return server_apply_gate(server, gate, err);
}

static int check_room(void *server, struct error *err)
{
    return berths_check_room(server, err);
}

static void on_opened(void *server, struct sandbox *sandbox)
{
    berth_add(server, sandbox, true);
}

static void on_closing(void *server, struct sandbox *sandbox)
{
    berth_close(server, berth_of(server, sandbox), "ended");
}

static void on_started(void *server, struct run *run)
{
    board_enter(server, run, "mcp");
}

static void on_finished(void *server, struct run *run, const struct result *result,
                        const struct error *failure)
{
    board_leave(server, run, result, failure);
}

/* Nothing says whose a passing call is, so it may be the repair of any other. */
static void on_passing_finished(void *owner, struct run *run, const struct result *result,
                                const struct error *failure)
{
    struct server *server = owner;
    scoped(journal_free) struct journal journal = {0};
    struct error unused;
    if (result && !summary_went_well(result->summary, result->status) &&
        journal_load(&journal, result->journal, &unused) == 0)
        journal_add_elsewhere(&server->booths.unfinished[0], &journal);
    on_finished(server, run, result, failure);
}

static void add_unfinished(void *owner, struct journal *journal)
{
    const struct booths *booths = &((struct server *)owner)->booths;
    journal_forget_elsewhere(journal);
    for (size_t i = 0; i < COUNT(booths->unfinished); i++)
        journal_merge(journal, &booths->unfinished[i]);
}

static void age_unfinished(struct booths *booths)
{
    journal_free(&booths->unfinished[1]);
    booths->unfinished[1] = booths->unfinished[0];
    booths->unfinished[0] = (struct journal){0};
}

static const struct mcp_overseer overseer = {check_room, on_opened,   on_closing,
                                             on_started, on_finished, NULL};
static const struct mcp_overseer passing_overseer = {
    check_room, on_opened, on_closing, on_started, on_passing_finished, add_unfinished};

void booths_init(struct server *server)
{
    TAILQ_INIT(&server->booths.all);
    server->booths.setup = (struct mcp_setup){apply_options, apply_gate, .owner = server};
}

/* Booths */

static void booth_close(struct server *server, struct booth *booth)
{
    TAILQ_REMOVE(&server->booths.all, booth, others);
    mcp_service_close(booth->service);
    free(booth->name);
    free(booth);
}

static void make_room(struct server *server, enum booth_kind kind)
{
    struct booth *stalest = NULL;
    size_t count = 0;
    for (struct booth *each = TAILQ_FIRST(&server->booths.all); each;
         each = TAILQ_NEXT(each, others)) {
        if (each->kind != kind || !LIST_EMPTY(&each->posts))
            continue;
        count++;
        if (!stalest || each->used_at_ms < stalest->used_at_ms)
            stalest = each;
    }
    if (count >= IDLE_BOOTHS_MAX)
        booth_close(server, stalest);
}

struct booth *booth_open(struct server *server, enum booth_kind kind, const char *name,
                         struct error *err)
{
    struct booths *booths = &server->booths;
    struct mcp_service *service = mcp_service_new(&server->engine, &booths->setup, err);
    if (!service)
        return NULL;
    mcp_service_oversee(service, kind == BOOTH_PASSING ? &passing_overseer : &overseer,
                        kind != BOOTH_PASSING);
    make_room(server, kind);
    struct booth *booth = memory_new(sizeof *booth);
    *booth = (struct booth){kind, name ? string_copy(name) : NULL, .service = service,
                            .used_at_ms = server_now_ms(server)};
    TAILQ_INSERT_TAIL(&booths->all, booth, others);
    return booth;
}

struct booth *booth_find(const struct server *server, enum booth_kind kind, const char *name)
{
    for (struct booth *each = TAILQ_FIRST(&server->booths.all); each;
         each = TAILQ_NEXT(each, others)) {
        if (each->kind == kind && !each->has_ended && each->name && strcmp(each->name, name) == 0)
            return each;
    }
    return NULL;
}

struct booth *booth_that_ran(const struct server *server, const char *run)
{
    struct booth *booth = TAILQ_FIRST(&server->booths.all);
    while (booth && (booth->kind != BOOTH_PASSING || !mcp_service_remembers(booth->service, run)))
        booth = TAILQ_NEXT(booth, others);
    return booth;
}

void booths_expire(struct server *server)
{
    if (server_now_ms(server) - server->booths.aged_at_ms >= server->settings->idle_ms) {
        server->booths.aged_at_ms = server_now_ms(server);
        age_unfinished(&server->booths);
    }
    for (struct booth *booth = TAILQ_FIRST(&server->booths.all), *next; booth; booth = next) {
        bool is_stale = server_now_ms(server) - booth->used_at_ms >= server->settings->idle_ms;
        next = TAILQ_NEXT(booth, others);
        if (LIST_EMPTY(&booth->posts) && (is_stale || booth->has_ended))
            booth_close(server, booth);
    }
}

void booths_close_all(struct server *server)
{
    while (!TAILQ_EMPTY(&server->booths.all))
        booth_close(server, TAILQ_FIRST(&server->booths.all));
    for (size_t i = 0; i < COUNT(server->booths.unfinished); i++)
        journal_free(&server->booths.unfinished[i]);
}
