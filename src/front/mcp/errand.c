#include "front/mcp/errand.h"

#include "front/mcp/blocks.h"
#include "front/mcp/catalog.h"
#include "front/mcp/questions.h"
#include "loop/timer.h"
#include "mcp/protocol.h"
#include "json/read.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define ERRANDS_MAX 256
#define ARGUMENT_BYTES_MAX (256 * MIB)
#define UNCLAIMED_MAX 16
#define STATE_BYTES 24
#define FIRST_TICK_MS 200
#define TICK_MS 1000
/* No client gives up on an answer this soon. */
#define PROMPT_MS 5000
/* How long a call waits behind one whose question the client may have dropped. */
#define BLOCKED_MS 30000

static struct errand *oldest(const struct mcp_service *service)
{
    return TAILQ_FIRST(&service->errands);
}

static uint64_t now_ms(const struct errand *errand)
{
    return uv_now(&errand->service->engine->loop);
}

const char *errand_text(const struct errand *errand, const char *key)
{
    return value_text(json_object_get(errand->args, key));
}

/* Ending */

static void errand_free(void *owner)
{
    struct errand *errand = owner;
    struct mcp_service *service = errand->service;
    TAILQ_REMOVE(&service->errands, errand, others);
    timer_free(errand->timer);
    timer_free(errand->ticker);
    timer_free(errand->question_timer);
    json_decref(errand->args);
    json_decref(errand->result);
    free(errand->news);
    free(errand->state);
    free(errand->receipt);
    free(errand);
    service_leave_when_idle(service);
}

static struct ticket *detach(struct errand *errand)
{
    struct ticket *ticket = errand->ticket;
    errand->ticket = NULL;
    timer_stop(errand->ticker);
    return ticket;
}

/* Notes go in a block of their own, so that a file's text stays exact. */
static void deliver(struct errand *errand)
{
    struct history *history = &errand->service->history;
    scoped_buffer notes = {0};
    if (errand->opened_desk && errand_text(errand, "sandbox_id")[0])
        buffer_add_text(&notes, "note: No sandbox had that sandbox_id, so this is a new one.\n");
    history_add_recaps(history, errand->run.text, &notes);
    history_delivered(history, errand->run.text, errand->receipt,
                      now_ms(errand) - errand->asked_at_ms < PROMPT_MS);
    if (notes.length)
        json_array_append_new(json_object_get(errand->result, "content"),
                              block_of_text(buffer_span(&notes)));
    ticket_answer(detach(errand), json_incref(errand->result));
    timer_set(errand->timer, 0, errand_free);
}

/* Only so many results wait for a client that may never come back. The history still has them. */
static void drop_unclaimed(struct mcp_service *service)
{
    size_t count = 0;
    for (struct errand *errand = oldest(service); errand; errand = TAILQ_NEXT(errand, others))
        count += errand->state && errand->result;
    for (struct errand *errand = oldest(service); errand; errand = TAILQ_NEXT(errand, others)) {
        if (errand->state && errand->result && count-- > UNCLAIMED_MAX)
            errand_cancel(errand);
    }
}

static void prepare(void *owner);

static void end_turn(struct errand *errand)
{
    struct desk *desk = errand->desk;
    bool was_first = TAILQ_FIRST(&desk->turns) == errand;
    TAILQ_REMOVE(&desk->turns, errand, in_turn);
    if (was_first && !TAILQ_EMPTY(&desk->turns))
        timer_set(TAILQ_FIRST(&desk->turns)->timer, 0, prepare);
}

void errand_finish(struct errand *errand, json_t *content, bool is_error)
{
    errand->phase = SETUP_FINISHED;
    errand->result = json_pack("{so sb}", "content", content, "isError", is_error);
    invocation_abandon(&errand->refresh);
    timer_stop(errand->timer);
    if (errand->desk && errand->offer->takes_turns)
        end_turn(errand);
    if (errand->ticket)
        deliver(errand);
    else if (errand->is_cancelled)
        timer_set(errand->timer, 0, errand_free);
    else
        drop_unclaimed(errand->service);
}

void errand_say(struct errand *errand, struct span text)
{
    errand_finish(errand, json_pack("[o]", block_of_text(text)), false);
}

void errand_fail(struct errand *errand, const struct error *failure)
{
    errand_finish(errand, json_pack("[o]", block_of_text(span_of(failure->message))), true);
}

void errand_cancel(struct errand *errand)
{
    if (errand->is_cancelled)
        return;
    errand->is_cancelled = true;
    questions_retract(errand);
    string_replace(&errand->state, NULL);
    if (errand->ticket)
        ticket_drop(detach(errand));
    if (errand->phase == SETUP_WAITING)
        errand_finish(errand, json_array(), true);
    else if (errand->phase == SETUP_WORKING)
        errand->offer->cancel(errand);
    else
        timer_set(errand->timer, 0, errand_free);
}

void errand_withdraw(struct mcp_peer *peer, const json_t *id)
{
    struct ticket *ticket = ticket_find(peer, id);
    if (ticket) {
        errand_cancel(ticket->errand);
        return;
    }
    scoped_string receipt = receipt_of(peer, id);
    history_unheard(&peer->service->history, receipt);
    for (struct errand *errand = oldest(peer->service); errand;
         errand = TAILQ_NEXT(errand, others)) {
        if (errand->state && strcmp(errand->receipt, receipt) == 0)
            errand_cancel(errand);
    }
}

/* Waiting and working */

static void begin(struct errand *errand)
{
    struct error err;
    errand->phase = SETUP_WORKING;
    string_replace(&errand->news, string_copy("running"));
    if (errand->offer->begin(errand, &err) < 0)
        errand_fail(errand, &err);
}

static void on_refreshed(struct invocation *invocation, enum tool_outcome outcome,
                         struct span answer)
{
    begin(invocation->owner);
}

static void prepare(void *owner)
{
    struct errand *errand = owner;
    const struct mcp_worker *worker = errand->service->setup->worker;
    if (!worker || !errand->offer->needs_tools) {
        begin(errand);
        return;
    }
    errand->refresh =
        (struct invocation){mcp_worker_refresher(worker), on_refreshed, .owner = errand};
    invocation_start(&errand->refresh, &errand->service->engine->loop, span_of("{}"));
}

static bool is_blocked(const struct errand *errand)
{
    return errand->phase == SETUP_WAITING && errand->offer->takes_turns &&
           TAILQ_FIRST(&errand->desk->turns)->state &&
           now_ms(errand) - errand->asked_at_ms >= BLOCKED_MS;
}

static void tick(void *owner)
{
    static const struct error blocked = {
        ERROR_CONFIG, "This was not run: an earlier program in the sandbox is waiting for the "
                      "user's approval. Try later, or give another sandbox_id."};
    struct errand *errand = owner;
    const struct ticket *ticket = errand->ticket;
    const char *news = TAILQ_EMPTY(&errand->questions) ? errand->news : "waiting for approval";
    timer_set(errand->ticker, TICK_MS, tick);
    if (is_blocked(errand))
        errand_fail(errand, &blocked);
    else if (ticket->progress_token)
        ticket_send(ticket,
                    mcp_request(NULL, "notifications/progress",
                                json_pack("{sO sI so}", "progressToken", ticket->progress_token,
                                          "progress", (json_int_t)++errand->ticks, "message",
                                          value_from_text(span_of(news)))));
}

void errand_park(struct errand *errand, json_t *requests)
{
    char random[STATE_BYTES];
    randombytes_buf(random, sizeof random);
    json_t *state = value_from_bytes((struct span){random, sizeof random});
    errand->state = string_copy(json_string_value(state));
    ticket_answer(detach(errand), json_pack("{ss so so}", "resultType", "input_required",
                                            "inputRequests", requests, "requestState", state));
}

/* Arriving */

static void attach(struct errand *errand, struct ticket *ticket)
{
    errand->ticket = ticket;
    ticket->errand = errand;
    errand->asked_at_ms = now_ms(errand);
    string_replace(&errand->state, NULL);
    string_replace(&errand->receipt, receipt_of(ticket->peer, ticket->id));
    timer_set(errand->ticker, FIRST_TICK_MS, tick);
}

static int admit(struct errand *errand, struct error *err)
{
    size_t count = 0, bytes = 0;
    for (struct errand *other = oldest(errand->service); other; other = TAILQ_NEXT(other, others)) {
        count += other->phase != SETUP_FINISHED;
        bytes += other->bytes;
        errand->is_repeat |= other != errand && other->phase != SETUP_FINISHED &&
                             digest_equals(other->digest, errand->digest);
    }
    if (count > ERRANDS_MAX || bytes > ARGUMENT_BYTES_MAX)
        return fail(err, 0,
                    "too many calls are under way; send this one again when some have ended");
    if (catalog_check(errand->offer, errand->args, err) < 0)
        return -1;
    if (!errand->offer->in_sandbox)
        return 0;
    errand->desk =
        service_desk(errand->service, errand_text(errand, "sandbox_id"), &errand->opened_desk, err);
    return errand->desk ? 0 : -1;
}

static void start(struct ticket *ticket, const struct errand *model)
{
    struct mcp_service *service = ticket->peer->service;
    struct errand *errand = memory_new(sizeof *errand);
    struct error err;
    *errand = *model;
    json_incref(errand->args);
    errand->news = string_copy("waiting for an earlier call");
    errand->timer = timer_new(&service->engine->loop, errand);
    errand->ticker = timer_new(&service->engine->loop, errand);
    errand->question_timer = timer_new(&service->engine->loop, errand);
    TAILQ_INIT(&errand->questions);
    TAILQ_INSERT_TAIL(&service->errands, errand, others);
    attach(errand, ticket);
    if (admit(errand, &err) < 0) {
        errand_fail(errand, &err);
        return;
    }
    if (errand->offer->takes_turns)
        TAILQ_INSERT_TAIL(&errand->desk->turns, errand, in_turn);
    if (!errand->offer->takes_turns || TAILQ_FIRST(&errand->desk->turns) == errand)
        timer_set(errand->timer, 0, prepare);
}

/* A state is kept here, and so cannot be forged; it fits only the call that it was given for; and
 * attaching spends it. With no state, the same call takes over an errand that is still asking. */
static struct errand *find_parked(const struct errand *model, const json_t *state)
{
    const char *given = value_text(state);
    for (struct errand *errand = oldest(model->service); errand;
         errand = TAILQ_NEXT(errand, others)) {
        if (!errand->state || !digest_equals(errand->digest, model->digest))
            continue;
        if (state ? strlen(given) == strlen(errand->state) &&
                        sodium_memcmp(given, errand->state, strlen(given)) == 0
                  : !errand->result)
            return errand;
    }
    return NULL;
}

/* Models often send null for an argument that they mean to leave out. */
static json_t *without_nulls(json_t *given)
{
    json_t *args = json_object(), *value;
    const char *key;
    json_object_foreach (given, key, value) {
        if (!json_is_null(value))
            json_object_set(args, key, value);
    }
    return args;
}

int errand_accept(struct ticket *ticket, const struct offer *offer, json_t *params,
                  struct error *err)
{
    const json_t *state = value_member(params, "requestState");
    if (read_member_type(params, "arguments", VALUE_OBJECT, err) < 0 ||
        read_member_type(params, "inputResponses", VALUE_OBJECT, err) < 0)
        return -1;
    scoped_json args = without_nulls(json_object_get(params, "arguments"));
    scoped_buffer call = {0};
    buffer_add_text(&call, offer->name);
    canonical_add(args, &call);
    struct errand model = {ticket->peer->service, offer, args, digest_of(buffer_span(&call)),
                           .bytes = call.length};
    struct errand *parked = find_parked(&model, state);
    if (!parked && state)
        return fail_config(err, 0, "the requestState is not this call's, or has been used");
    if (!parked) {
        start(ticket, &model);
        return 0;
    }
    attach(parked, ticket);
    if (parked->result)
        deliver(parked);
    else
        questions_take_replies(parked, state ? json_object_get(params, "inputResponses") : NULL);
    return 0;
}
