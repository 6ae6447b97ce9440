/* A list of the messages that a client sends to `cloche mcp`. No tool is run. */
#include "harness.h"

#include "front/mcp/tool_table.h"
#include "mcp/protocol.h"

int __wrap_mcp_call_accept(struct jsonrpc_request *request, const struct mcp_tool *tool,
                           json_t *params, struct error *err)
{
    if (tool_table_check(tool, json_object_get(params, "arguments"), err) < 0)
        return -1;
    jsonrpc_answer(request, json_pack("{s[]}", "content"));
    return 0;
}

static void on_send(void *responses, const json_t *message)
{
    if (json_is_array(message))
        json_array_extend(responses, (json_t *)message);
    else if (!json_object_get(message, "method"))
        json_array_append(responses, (json_t *)message);
}

/* A request has one response, with its id unless that is unusable. A notification has none. */
static void check(const json_t *message, const json_t *responses)
{
    const json_t *id = json_object_get(message, "id");
    size_t count = json_array_size(responses);
    for (size_t i = 0; i < count; i++) {
        const json_t *response = json_array_get(responses, i);
        require(mcp_is_message(response));
        require(!json_object_get(response, "result") != !json_object_get(response, "error"));
    }
    require(count <= 1 || count <= json_array_size(message));
    if (!mcp_is_message(message) || value_type(json_object_get(message, "method")) != VALUE_STRING)
        return;
    require(count == (id != NULL));
    if (mcp_is_id(id) && json_string_length(id) <= KIB)
        require(json_equal(id, json_object_get(json_array_get(responses, 0), "id")));
}

void fuzz(struct span input)
{
    static const struct mcp_transport transport = {.send = on_send};
    static const struct config config;
    static struct service service = {.config = &config};
    struct mcp_session *session = mcp_session_new(owner_new(&service, &mcp_user_policy));
    scoped_json messages = parsed(input);
    scoped_json responses = json_array();
    struct mcp_connection *connection = mcp_connection_new(session, NULL, &transport, responses);
    struct message_buffer buffer = {.limit = MCP_MESSAGE_MAX};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        scoped_buffer text = {0};
        value_dump(json_array_get(messages, i), &text);
        message_buffer_add(&buffer, buffer_span(&text));
        mcp_connection_receive(connection, &buffer);
        check(json_array_get(messages, i), responses);
        json_array_clear(responses);
    }
    if (!messages) {
        message_buffer_add(&buffer, input);
        mcp_connection_receive(connection, &buffer);
        require(json_object_get(json_array_get(responses, 0), "error"));
    }
    message_buffer_free(&buffer);
    mcp_connection_free(connection);
    mcp_session_close(session);
}
