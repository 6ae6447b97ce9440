/* A list of the messages that a client sends to `cloche mcp`. No tool is run. */
#include "harness.h"

#include "front/mcp/catalog.h"
#include "mcp/protocol.h"

int __wrap_errand_accept(struct ticket *ticket, const struct offer *offer, json_t *params,
                         struct error *err)
{
    if (catalog_check(offer, json_object_get(params, "arguments"), err) < 0)
        return -1;
    ticket_answer(ticket, json_pack("{s[]}", "content"));
    return 0;
}

static int keep_options(void *owner, struct options *options, struct error *err)
{
    return 0;
}

static int keep_gate(void *owner, struct gate_settings *gate, struct error *err)
{
    return 0;
}

static void on_send(void *responses, const json_t *message, const json_t *about)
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
    static const struct mcp_setup setup = {.apply_options = keep_options, .apply_gate = keep_gate};
    static struct mcp_service *service;
    struct error err;
    if (!service)
        service = mcp_service_new(NULL, &setup, &err);
    require(service);
    scoped_json messages = parsed(input);
    scoped_json responses = json_array();
    struct mcp_peer *peer = mcp_peer_new(service, on_send, responses);
    struct message_buffer parcel = {.limit = MCP_MESSAGE_MAX};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        scoped_buffer text = {0};
        value_dump(json_array_get(messages, i), &text);
        message_buffer_add(&parcel, buffer_span(&text));
        mcp_peer_receive(peer, &parcel);
        check(json_array_get(messages, i), responses);
        json_array_clear(responses);
    }
    if (!messages) {
        message_buffer_add(&parcel, input);
        mcp_peer_receive(peer, &parcel);
        require(json_object_get(json_array_get(responses, 0), "error"));
    }
    message_buffer_free(&parcel);
    mcp_peer_free(peer);
}
