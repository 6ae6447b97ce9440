/* One call of one of our tools. It usually lasts as long as its request does. But from MCP_MODERN
 * on, a question to the user answers the request, and the errand is parked until another brings
 * the reply; and an errand that is cancelled goes on until its work has stopped. */
#pragma once

#include "base/id.h"
#include "front/mcp/service.h"
#include "front/mcp/ticket.h"

/* One of the tools that Cloche offers. */
struct offer {
    const char *name, *description;
    const char *parameters, *required; /* as the JSON of a schema has them, less sandbox_id */
    bool read_only, in_sandbox;
    bool takes_turns; /* with the others of its sandbox that do */
    bool needs_tools; /* so their list is refreshed first */
    /* Unless it fails, it leads to errand_finish, perhaps before it returns. */
    int (*begin)(struct errand *errand, struct error *err);
    /* Hastens that. NULL if `begin` does all. */
    void (*cancel)(struct errand *errand);
};

struct errand {
    struct mcp_service *service;
    const struct offer *offer;
    json_t *args;
    struct digest digest;  /* of the tool and the arguments */
    struct desk *desk;     /* NULL unless it is in a sandbox */
    struct ticket *ticket; /* NULL while it is parked, and once it is cancelled */
    bool is_repeat;        /* the same call was under way when it came */

    /* For its offer to set. */
    void *work;
    char *news;    /* for the next report of progress */
    struct id run; /* whose result it has */

    /* For questions.c. */
    TAILQ_HEAD(, question) questions;
    struct timer *question_timer;

    /* Private. */
    TAILQ_ENTRY(errand) others, in_turn;
    enum {
        SETUP_WAITING,
        SETUP_WORKING,
        SETUP_FINISHED
    } phase;
    bool is_cancelled, opened_desk;
    size_t bytes;
    char *state;   /* the secret that unparks it, or NULL */
    char *receipt; /* of its last request */
    uint64_t asked_at_ms, ticks;
    json_t *result;
    struct invocation refresh;
    struct timer *timer, *ticker;
};

/* Takes the ticket, unless `params` breaks the protocol. */
int errand_accept(struct ticket *ticket, const struct offer *offer, json_t *params,
                  struct error *err);
/* The client no longer wants the answer to that request, whether it has been sent or not. */
void errand_withdraw(struct mcp_peer *peer, const json_t *id);
/* The errand is freed later. */
void errand_cancel(struct errand *errand);
/* Answers its request with these questions, and takes ownership of them. */
void errand_park(struct errand *errand, json_t *requests);

/* The argument's text, or "" if it is absent. */
const char *errand_text(const struct errand *errand, const char *key);
/* Takes ownership of the list `content`. */
void errand_finish(struct errand *errand, json_t *content, bool is_error);
void errand_say(struct errand *errand, struct span text);
void errand_fail(struct errand *errand, const struct error *failure);
