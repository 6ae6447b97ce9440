/* Sorts a client's messages, checks them against their revision, and serves the simple ones. */
#include "front/mcp/catalog.h"
#include "front/mcp/errand.h"
#include "front/mcp/questions.h"
#include "mcp/protocol.h"

#include <stdlib.h>
#include <string.h>

#define WITH_BATCHES "2025-03-26"
#define BATCH_MAX 100
#define FRESH_MS 60000
#define ID_BYTES KIB
#define INSTRUCTIONS \
    "Runs code in a sealed sandbox whose variables and files last from call to call. Do a whole " \
    "job in one program, and print only what you need to see."

static bool takes_forms(const json_t *capabilities)
{
    const json_t *modes = json_object_get(capabilities, "elicitation");
    return json_is_object(modes) && (json_object_get(modes, "form") || !json_object_size(modes));
}

/* For the lists, which a client may keep for a while. */
static void answer_for_keeps(struct ticket *ticket, json_t *result)
{
    if (mcp_is_modern(ticket->revision))
        json_object_update_new(result,
                               json_pack("{si ss}", "ttlMs", FRESH_MS, "cacheScope", "private"));
    ticket_answer(ticket, result);
}

static void discover(struct ticket *ticket, json_t *params)
{
    answer_for_keeps(ticket, json_pack("{so s{s{}} ss}", "supportedVersions", mcp_revisions(),
                                       "capabilities", "tools", "instructions", INSTRUCTIONS));
}

static void initialize(struct ticket *ticket, json_t *params)
{
    struct mcp_peer *peer = ticket->peer;
    const json_t *asked = json_object_get(params, "protocolVersion");
    const char *revision = mcp_revision(asked);
    if (value_type(asked) != VALUE_STRING) {
        ticket_refuse(ticket, MCP_INVALID_PARAMS, "initialize needs a protocolVersion", NULL);
        return;
    }
    peer->revision = revision && !mcp_is_modern(revision) ? revision : MCP_NEWEST_LEGACY;
    peer->can_ask = takes_forms(json_object_get(params, "capabilities"));
    ticket_answer(ticket,
                  json_pack("{ss s{s{}} so ss}", "protocolVersion", peer->revision, "capabilities",
                            "tools", "serverInfo", mcp_identity(), "instructions", INSTRUCTIONS));
}

static void ping(struct ticket *ticket, json_t *params)
{
    ticket_answer(ticket, json_object());
}

/* There is nothing to subscribe to, so a subscription ends as soon as it is acknowledged. */
static void listen_briefly(struct ticket *ticket, json_t *params)
{
    json_t *marked = json_pack("{s{sO}}", "_meta", MCP_META "subscriptionId", ticket->id);
    json_t *agreed = json_deep_copy(marked);
    json_object_set_new(agreed, "notifications", json_object());
    ticket_send(ticket, mcp_request(NULL, "notifications/subscriptions/acknowledged", agreed));
    ticket_answer(ticket, marked);
}

static void list_tools(struct ticket *ticket, json_t *params)
{
    if (value_member(params, "cursor"))
        ticket_refuse(ticket, MCP_INVALID_PARAMS, "the list has one page, and no cursor", NULL);
    else
        answer_for_keeps(ticket, json_pack("{so}", "tools", catalog_list(ticket->peer->service)));
}

static void call_tool(struct ticket *ticket, json_t *params)
{
    struct error err;
    const struct offer *offer = catalog_find(json_object_get(params, "name"), &err);
    if (!offer || errand_accept(ticket, offer, params, &err) < 0)
        ticket_refuse(ticket, MCP_INVALID_PARAMS, err.message, NULL);
}

enum era {
    UNOPENED = 1, /* no `initialize` has come, and the request names no revision */
    LEGACY = 2,
    MODERN = 4,
};

static const struct method {
    const char *name;
    unsigned eras;
    void (*serve)(struct ticket *ticket, json_t *params);
} methods[] = {
    {"server/discover", MODERN, discover},         {"subscriptions/listen", MODERN, listen_briefly},
    {"initialize", UNOPENED | LEGACY, initialize}, {"ping", UNOPENED | LEGACY, ping},
    {"tools/list", LEGACY | MODERN, list_tools},   {"tools/call", LEGACY | MODERN, call_tool},
};

static void dispatch(struct ticket *ticket, const json_t *name, json_t *params)
{
    enum era era = mcp_is_modern(ticket->revision) ? MODERN : ticket->revision ? LEGACY : UNOPENED;
    const struct method *method = methods;
    while (method < methods + COUNT(methods) && !value_is(name, method->name))
        method++;
    bool is_known = method < methods + COUNT(methods);
    scoped_string shown = value_preview(name);
    scoped_string unknown = string_format("there is no method %s in this revision", shown);
    if (is_known && method->eras & era)
        method->serve(ticket, params);
    else if (is_known && era == UNOPENED)
        ticket_refuse(ticket, MCP_INVALID_PARAMS,
                      "a request needs " MCP_META "protocolVersion " MCP_MODERN
                      " in its _meta, or else initialize before it",
                      NULL);
    else
        ticket_refuse(ticket, MCP_METHOD_NOT_FOUND, unknown, NULL);
}

static bool is_short_id(const json_t *id)
{
    return mcp_is_id(id) && json_string_length(id) <= ID_BYTES;
}

/* Returns false if it has refused the request. */
static bool read_meta(struct ticket *ticket, const json_t *meta)
{
    json_t *named = json_object_get(meta, MCP_META "protocolVersion");
    json_t *token = json_object_get(meta, "progressToken");
    const json_t *capabilities = json_object_get(meta, MCP_META "clientCapabilities");
    const char *revision = mcp_revision(named);
    bool is_modern = mcp_is_modern(revision);
    ticket->revision = is_modern ? revision : ticket->peer->revision;
    ticket->can_ask = is_modern ? takes_forms(capabilities) : ticket->peer->can_ask;
    ticket->progress_token = is_short_id(token) ? json_incref(token) : NULL;
    if (named && value_type(named) != VALUE_STRING)
        ticket_refuse(ticket, MCP_INVALID_PARAMS, MCP_META "protocolVersion is not a string", NULL);
    else if (named && !revision)
        ticket_refuse(ticket, MCP_UNSUPPORTED_REVISION, MCP_NOT_SPOKEN, mcp_alternatives(named));
    else if (is_modern && !json_is_object(capabilities))
        ticket_refuse(ticket, MCP_INVALID_PARAMS, "_meta lacks " MCP_META "clientCapabilities",
                      NULL);
    else
        return true;
    return false;
}

static void refuse(struct mcp_peer *peer, struct batch *batch, json_t *id, int code,
                   const char *why)
{
    bool is_usable = is_short_id(id) && !ticket_find(peer, id);
    ticket_refuse(ticket_new(peer, batch, is_usable ? id : NULL), code, why, NULL);
}

static void take_request(struct mcp_peer *peer, struct batch *batch, json_t *request)
{
    json_t *id = json_object_get(request, "id"), *params = value_member(request, "params");
    if (!is_short_id(id) || ticket_find(peer, id)) {
        refuse(peer, batch, id, MCP_INVALID_REQUEST,
               "an id is an integer or a string of at most 1024 bytes, which no open request has");
    } else if (params && !json_is_object(params)) {
        refuse(peer, batch, id, MCP_INVALID_PARAMS, "params is not an object");
    } else {
        struct ticket *ticket = ticket_new(peer, batch, id);
        if (read_meta(ticket, json_object_get(params, "_meta")))
            dispatch(ticket, json_object_get(request, "method"), params);
    }
}

static void take_message(struct mcp_peer *peer, struct batch *batch, json_t *message)
{
    json_t *id = json_object_get(message, "id");
    const json_t *method = json_object_get(message, "method");
    bool is_response =
        !method && (json_object_get(message, "result") || json_object_get(message, "error"));
    if (is_response)
        questions_take_response(peer, message);
    else if (!mcp_is_message(message) || value_type(method) != VALUE_STRING)
        refuse(peer, batch, id, MCP_INVALID_REQUEST,
               "a request is an object with \"jsonrpc\": \"2.0\" and a method");
    else if (id)
        take_request(peer, batch, message);
    else if (value_is(method, "notifications/cancelled"))
        errand_withdraw(peer, json_object_get(json_object_get(message, "params"), "requestId"));
}

static void take_batch(struct mcp_peer *peer, json_t *messages)
{
    size_t count = json_array_size(messages);
    if (!peer->revision || strcmp(peer->revision, WITH_BATCHES) != 0 || !count ||
        count > BATCH_MAX) {
        refuse(peer, NULL, NULL, MCP_INVALID_REQUEST,
               "only revision " WITH_BATCHES " has batches, of 1 to 100 messages");
        return;
    }
    struct batch *batch = batch_new(peer);
    for (size_t i = 0; i < count; i++)
        take_message(peer, batch, json_array_get(messages, i));
    batch_release(batch);
}

void mcp_peer_receive(struct mcp_peer *peer, struct message_buffer *parcel)
{
    struct error err;
    scoped_json message = NULL;
    if (message_buffer_parse(parcel, &message, &err) < 0) {
        json_t *id = json_object_get(message, "method") ? json_object_get(message, "id") : NULL;
        error_prefix(&err, "the message cannot be read");
        refuse(peer, NULL, id, MCP_PARSE_ERROR, err.message);
    } else if (json_is_array(message)) {
        take_batch(peer, message);
    } else {
        take_message(peer, NULL, message);
    }
}

struct mcp_peer *mcp_peer_new(struct mcp_service *service, mcp_sender *send, void *owner)
{
    struct mcp_peer *peer = memory_new(sizeof *peer);
    *peer = (struct mcp_peer){service, ++service->peer_count, send, owner, .revision = NULL};
    return peer;
}

void mcp_peer_assume(struct mcp_peer *peer, const char *revision)
{
    peer->revision = revision;
}

void mcp_peer_free(struct mcp_peer *peer)
{
    for (struct ticket *ticket; (ticket = LIST_FIRST(&peer->tickets));)
        errand_withdraw(peer, ticket->id);
    free(peer);
}
