#include "front/mcp/ticket.h"

#include "mcp/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

struct batch *batch_new(struct mcp_peer *peer)
{
    struct batch *batch = memory_new(sizeof *batch);
    *batch = (struct batch){peer, json_array(), .holders = 1};
    return batch;
}

void batch_release(struct batch *batch)
{
    if (!batch || --batch->holders)
        return;
    if (json_array_size(batch->answers))
        batch->peer->send(batch->peer->owner, batch->answers, NULL);
    json_decref(batch->answers);
    free(batch);
}

struct ticket *ticket_new(struct mcp_peer *peer, struct batch *batch, json_t *id)
{
    struct ticket *ticket = memory_new(sizeof *ticket);
    *ticket = (struct ticket){.peer = peer, .batch = batch, .id = json_incref(id)};
    if (batch)
        batch->holders++;
    LIST_INSERT_HEAD(&peer->tickets, ticket, others);
    return ticket;
}

struct ticket *ticket_find(const struct mcp_peer *peer, const json_t *id)
{
    struct ticket *ticket = LIST_FIRST(&peer->tickets);
    while (ticket && !json_equal(ticket->id, id))
        ticket = LIST_NEXT(ticket, others);
    return ticket;
}

char *receipt_of(const struct mcp_peer *peer, const json_t *id)
{
    scoped_string text = value_preview(id);
    return string_format("%" PRIu64 " %s", peer->number, text);
}

void ticket_send(const struct ticket *ticket, json_t *message)
{
    ticket->peer->send(ticket->peer->owner, message, ticket->id);
    json_decref(message);
}

void ticket_drop(struct ticket *ticket)
{
    LIST_REMOVE(ticket, others);
    batch_release(ticket->batch);
    json_decref(ticket->id);
    json_decref(ticket->progress_token);
    free(ticket);
}

static void respond(struct ticket *ticket, json_t *response)
{
    if (ticket->batch)
        json_array_append_new(ticket->batch->answers, response);
    else
        ticket_send(ticket, response);
    ticket_drop(ticket);
}

void ticket_answer(struct ticket *ticket, json_t *result)
{
    if (mcp_is_modern(ticket->revision)) {
        json_object_update_missing_new(result,
                                       json_pack("{ss s{}}", "resultType", "complete", "_meta"));
        json_object_set_new(json_object_get(result, "_meta"), MCP_META "serverInfo",
                            mcp_identity());
    }
    respond(ticket, mcp_result(json_incref(ticket->id), result));
}

void ticket_refuse(struct ticket *ticket, int code, const char *message, json_t *data)
{
    respond(ticket, mcp_error(json_incref(ticket->id), code, message, data));
}
