#include "front/mcp/request.h"

#include "mcp/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

struct batch *batch_new(struct mcp_connection *connection)
{
    struct batch *batch = memory_new(sizeof *batch);
    *batch = (struct batch){connection, json_array(), .holders = 1};
    return batch;
}

void batch_release(struct batch *batch)
{
    if (!batch || --batch->holders)
        return;
    if (json_array_size(batch->answers))
        batch->connection->transport->send(batch->connection->context, batch->answers);
    json_decref(batch->answers);
    free(batch);
}

static struct buffer key_of(const json_t *id)
{
    struct buffer key = {0};
    if (mcp_is_id(id))
        value_dump(id, &key);
    return key;
}

struct jsonrpc_request *jsonrpc_new(struct mcp_connection *connection, struct batch *batch,
                                    json_t *id)
{
    struct jsonrpc_request *request = memory_new(sizeof *request);
    *request =
        (struct jsonrpc_request){.connection = connection, .batch = batch, .id = json_incref(id)};
    if (batch)
        batch->holders++;
    scoped_buffer key = key_of(id);
    if (id)
        map_set(&connection->requests, buffer_span(&key), request);
    return request;
}

struct jsonrpc_request *jsonrpc_find(const struct mcp_connection *connection, const json_t *id)
{
    scoped_buffer key = key_of(id);
    return map_get(&connection->requests, buffer_span(&key));
}

char *jsonrpc_delivery_id(const struct mcp_connection *connection, const json_t *id)
{
    scoped_string text = value_preview(id);
    return string_format("%" PRIu64 " %s", connection->number, text);
}

void jsonrpc_send(const struct jsonrpc_request *request, json_t *message)
{
    request->connection->transport->send(request->connection->context, message);
    json_decref(message);
}

void jsonrpc_drop(struct jsonrpc_request *request)
{
    scoped_buffer key = key_of(request->id);
    map_remove(&request->connection->requests, buffer_span(&key), request);
    batch_release(request->batch);
    json_decref(request->id);
    json_decref(request->progress_token);
    free(request);
}

static void respond(struct jsonrpc_request *request, json_t *response)
{
    if (request->batch)
        json_array_append_new(request->batch->answers, response);
    else
        jsonrpc_send(request, response);
    jsonrpc_drop(request);
}

void jsonrpc_answer(struct jsonrpc_request *request, json_t *result)
{
    if (mcp_is_modern(request->revision)) {
        json_object_update_missing_new(result,
                                       json_pack("{ss s{}}", "resultType", "complete", "_meta"));
        json_object_set_new(json_object_get(result, "_meta"), MCP_META "serverInfo",
                            mcp_identity());
    }
    respond(request, mcp_result(json_incref(request->id), result));
}

void jsonrpc_refuse(struct jsonrpc_request *request, int code, const char *message, json_t *data)
{
    respond(request, mcp_error(json_incref(request->id), code, message, data));
}
