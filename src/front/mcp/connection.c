/* Sorts a client's messages, checks them against their revision, and serves the simple ones. */
#include "front/mcp/elicitation.h"
#include "front/mcp/tool_call.h"
#include "front/mcp/tool_table.h"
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
static void answer_cacheable(struct jsonrpc_request *request, json_t *result)
{
    if (mcp_is_modern(request->revision))
        json_object_update_new(result,
                               json_pack("{si ss}", "ttlMs", FRESH_MS, "cacheScope", "private"));
    jsonrpc_answer(request, result);
}

static void discover(struct jsonrpc_request *request, json_t *params)
{
    answer_cacheable(request, json_pack("{so s{s{}} ss}", "supportedVersions", mcp_revisions(),
                                        "capabilities", "tools", "instructions", INSTRUCTIONS));
}

static void initialize(struct jsonrpc_request *request, json_t *params)
{
    struct mcp_connection *connection = request->connection;
    const json_t *asked = json_object_get(params, "protocolVersion");
    const char *revision = mcp_revision(asked);
    if (value_type(asked) != VALUE_STRING) {
        jsonrpc_refuse(request, MCP_INVALID_PARAMS, "initialize needs a protocolVersion", NULL);
        return;
    }
    connection->revision = revision && !mcp_is_modern(revision) ? revision : MCP_NEWEST_LEGACY;
    connection->can_ask = takes_forms(json_object_get(params, "capabilities"));
    jsonrpc_answer(request, json_pack("{ss s{s{}} so ss}", "protocolVersion", connection->revision,
                                      "capabilities", "tools", "serverInfo", mcp_identity(),
                                      "instructions", INSTRUCTIONS));
}

static void ping(struct jsonrpc_request *request, json_t *params)
{
    jsonrpc_answer(request, json_object());
}

/* There is nothing to subscribe to, so a subscription ends as soon as it is acknowledged. */
static void subscribe(struct jsonrpc_request *request, json_t *params)
{
    json_t *marked = json_pack("{s{sO}}", "_meta", MCP_META "subscriptionId", request->id);
    json_t *agreed = json_deep_copy(marked);
    json_object_set_new(agreed, "notifications", json_object());
    jsonrpc_send(request, mcp_request(NULL, "notifications/subscriptions/acknowledged", agreed));
    jsonrpc_answer(request, marked);
}

static void list_tools(struct jsonrpc_request *request, json_t *params)
{
    if (value_member(params, "cursor"))
        jsonrpc_refuse(request, MCP_INVALID_PARAMS, "the list has one page, and no cursor", NULL);
    else
        answer_cacheable(request,
                         json_pack("{so}", "tools", tool_table_list(request->connection->session)));
}

static void call_tool(struct jsonrpc_request *request, json_t *params)
{
    struct error err;
    const struct mcp_tool *tool = tool_table_find(json_object_get(params, "name"), &err);
    if (!tool || mcp_call_accept(request, tool, params, &err) < 0)
        jsonrpc_refuse(request, MCP_INVALID_PARAMS, err.message, NULL);
}

enum era {
    UNOPENED = 1, /* no `initialize` has come, and the request names no revision */
    LEGACY = 2,
    MODERN = 4,
};

static const struct method {
    const char *name;
    unsigned eras;
    void (*serve)(struct jsonrpc_request *request, json_t *params);
} methods[] = {
    {"server/discover", MODERN, discover},         {"subscriptions/listen", MODERN, subscribe},
    {"initialize", UNOPENED | LEGACY, initialize}, {"ping", UNOPENED | LEGACY, ping},
    {"tools/list", LEGACY | MODERN, list_tools},   {"tools/call", LEGACY | MODERN, call_tool},
};

static void dispatch(struct jsonrpc_request *request, const json_t *name, json_t *params)
{
    enum era era = mcp_is_modern(request->revision) ? MODERN
                   : request->revision              ? LEGACY
                                                    : UNOPENED;
    const struct method *method = methods;
    while (method < methods + COUNT(methods) && !value_is(name, method->name))
        method++;
    bool is_known = method < methods + COUNT(methods);
    scoped_string shown = value_preview(name);
    scoped_string unknown = string_format("there is no method %s in this revision", shown);
    if (is_known && method->eras & era)
        method->serve(request, params);
    else if (is_known && era == UNOPENED)
        jsonrpc_refuse(request, MCP_INVALID_PARAMS,
                       "a request needs " MCP_META "protocolVersion " MCP_MODERN
                       " in its _meta, or else initialize before it",
                       NULL);
    else
        jsonrpc_refuse(request, MCP_METHOD_NOT_FOUND, unknown, NULL);
}

static bool is_short_id(const json_t *id)
{
    return mcp_is_id(id) && json_string_length(id) <= ID_BYTES;
}

/* Returns false if it has refused the request. */
static bool read_meta(struct jsonrpc_request *request, const json_t *meta)
{
    json_t *named = json_object_get(meta, MCP_META "protocolVersion");
    json_t *token = json_object_get(meta, "progressToken");
    const json_t *capabilities = json_object_get(meta, MCP_META "clientCapabilities");
    const char *revision = mcp_revision(named);
    bool is_modern = mcp_is_modern(revision);
    request->revision = is_modern ? revision : request->connection->revision;
    request->can_ask = is_modern ? takes_forms(capabilities) : request->connection->can_ask;
    request->progress_token = is_short_id(token) ? json_incref(token) : NULL;
    if (named && value_type(named) != VALUE_STRING)
        jsonrpc_refuse(request, MCP_INVALID_PARAMS, MCP_META "protocolVersion is not a string",
                       NULL);
    else if (named && !revision)
        jsonrpc_refuse(request, MCP_UNSUPPORTED_REVISION, MCP_NOT_SPOKEN, mcp_alternatives(named));
    else if (is_modern && !json_is_object(capabilities))
        jsonrpc_refuse(request, MCP_INVALID_PARAMS, "_meta lacks " MCP_META "clientCapabilities",
                       NULL);
    else
        return true;
    return false;
}

static void refuse(struct mcp_connection *connection, struct batch *batch, json_t *id, int code,
                   const char *why)
{
    bool is_usable = is_short_id(id) && !jsonrpc_find(connection, id);
    jsonrpc_refuse(jsonrpc_new(connection, batch, is_usable ? id : NULL), code, why, NULL);
}

static void take_request(struct mcp_connection *connection, struct batch *batch, json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = value_member(message, "params");
    if (!is_short_id(id) || jsonrpc_find(connection, id)) {
        refuse(connection, batch, id, MCP_INVALID_REQUEST,
               "an id is an integer or a string of at most 1024 bytes, which no open request has");
    } else if (params && !json_is_object(params)) {
        refuse(connection, batch, id, MCP_INVALID_PARAMS, "params is not an object");
    } else {
        struct jsonrpc_request *request = jsonrpc_new(connection, batch, id);
        if (read_meta(request, json_object_get(params, "_meta")))
            dispatch(request, json_object_get(message, "method"), params);
    }
}

static void take_message(struct mcp_connection *connection, struct batch *batch, json_t *message)
{
    json_t *id = json_object_get(message, "id");
    const json_t *method = json_object_get(message, "method");
    bool is_response =
        !method && (json_object_get(message, "result") || json_object_get(message, "error"));
    if (is_response)
        elicitation_take_response(connection, message);
    else if (!mcp_is_message(message) || value_type(method) != VALUE_STRING)
        refuse(connection, batch, id, MCP_INVALID_REQUEST,
               "a request is an object with \"jsonrpc\": \"2.0\" and a method");
    else if (id)
        take_request(connection, batch, message);
    else if (value_is(method, "notifications/cancelled"))
        mcp_call_withdraw(connection,
                          json_object_get(json_object_get(message, "params"), "requestId"));
}

static void take_batch(struct mcp_connection *connection, json_t *messages)
{
    size_t count = json_array_size(messages);
    if (!connection->revision || strcmp(connection->revision, WITH_BATCHES) != 0 || !count ||
        count > BATCH_MAX) {
        refuse(connection, NULL, NULL, MCP_INVALID_REQUEST,
               "only revision " WITH_BATCHES " has batches, of 1 to 100 messages");
        return;
    }
    struct batch *batch = batch_new(connection);
    for (size_t i = 0; i < count; i++)
        take_message(connection, batch, json_array_get(messages, i));
    batch_release(batch);
}

void mcp_connection_take(struct mcp_connection *connection, json_t *message)
{
    if (json_is_array(message))
        take_batch(connection, message);
    else
        take_message(connection, NULL, message);
}

void mcp_connection_receive(struct mcp_connection *connection, struct message_buffer *buffer)
{
    struct error err;
    scoped_json message = NULL;
    if (message_buffer_parse(buffer, &message, &err) < 0) {
        json_t *id = json_object_get(message, "method") ? json_object_get(message, "id") : NULL;
        error_prefix(&err, "the message cannot be read");
        refuse(connection, NULL, id, MCP_PARSE_ERROR, err.message);
    } else {
        mcp_connection_take(connection, message);
    }
}

struct mcp_connection *mcp_connection_new(struct mcp_session *session, const char *revision,
                                          const struct mcp_transport *transport, void *context)
{
    struct mcp_connection *connection = memory_new(sizeof *connection);
    *connection = (struct mcp_connection){session, ++session->connection_count, transport, context,
                                          .revision = revision};
    return connection;
}

void mcp_connection_free(struct mcp_connection *connection)
{
    for (struct jsonrpc_request *request; (request = map_any(&connection->requests));)
        mcp_call_withdraw(connection, request->id);
    free(connection);
}
