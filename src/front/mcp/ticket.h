/* A client's request, from its arrival until it is answered or cancelled. */
#pragma once

#include "front/mcp/server.h"

#include <sys/queue.h>

struct mcp_peer {
    struct mcp_service *service;
    uint64_t number; /* among the service's peers */
    mcp_sender *send;
    void *owner;
    LIST_HEAD(, ticket) tickets;
    /* From `initialize`, if that has come. */
    const char *revision;
    bool can_ask;
};

/* Requests that came as one list, and so are answered as one. */
struct batch {
    struct mcp_peer *peer;
    json_t *answers;
    size_t holders;
};

struct ticket {
    LIST_ENTRY(ticket) others;
    struct mcp_peer *peer;
    struct batch *batch; /* may be NULL */
    json_t *id;
    json_t *progress_token; /* may be NULL */
    const char *revision;
    bool can_ask;          /* the client can put a form to its user */
    struct errand *errand; /* that will answer it, if it is not answered at once */
};

/* Its maker holds it. */
struct batch *batch_new(struct mcp_peer *peer);
/* When its last holder lets go, the answers are sent. Takes NULL. */
void batch_release(struct batch *batch);

/* `id` is NULL for a message that can only be refused. */
struct ticket *ticket_new(struct mcp_peer *peer, struct batch *batch, json_t *id);
struct ticket *ticket_find(const struct mcp_peer *peer, const json_t *id);
/* A name for a request that no other peer's has, and that outlasts its ticket. For free(). */
char *receipt_of(const struct mcp_peer *peer, const json_t *id);
/* Sends a notification or a request that belongs with it, and takes ownership of that. */
void ticket_send(const struct ticket *ticket, json_t *message);

/* Each of these frees the ticket. They take ownership of `result` and `data`. */
void ticket_answer(struct ticket *ticket, json_t *result);
void ticket_refuse(struct ticket *ticket, int code, const char *message, json_t *data);
void ticket_drop(struct ticket *ticket);
