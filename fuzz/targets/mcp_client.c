/* A list of the messages that an MCP server sends during the handshake and while its tools are
 * listed. */
#include "harness.h"

#include "mcp/handshake.h"
#include "mcp/listing.h"
#include "mcp/message_buffer.h"
#include "mcp/protocol.h"

struct client {
    struct connection connection;
    struct handshake handshake;
    struct listing listing;
    int endings;
};

static struct transport wire;

static struct transport *open_wire(uv_loop_t *loop, const struct endpoint *endpoint,
                                   struct error *err)
{
    return &wire;
}

static int send_nowhere(struct transport *transport, const struct outgoing_message *outgoing,
                        struct error *err)
{
    require(mcp_is_message(outgoing->message));
    require_writable(outgoing->message);
    return 0;
}

static void withdraw(struct transport *transport, json_int_t id)
{
}

static void do_nothing(struct transport *transport)
{
}

/* With this defined here, the linker leaves the real one out. */
const struct transport_ops http_transport = {open_wire, send_nowhere, withdraw, do_nothing,
                                             do_nothing};

/* A server names only its own tools, gives them no files, and spoils no list with one of them. */
static void on_listed(void *owner, json_t *tools, uint64_t fresh_ms, const char *failure)
{
    struct client *client = owner;
    scoped(toolset_free) struct toolset set = {0};
    const char *name;
    json_t *definition;
    struct error err;
    client->endings++;
    require(!tools != !failure && fresh_ms <= 60000);
    json_object_foreach (tools, name, definition) {
        scoped_string full = string_format("server.%s", name);
        require(toolset_add(&set, definition, NULL, NULL, &err) == 0);
        const struct tool *tool = toolset_get(&set, full);
        require(tool && tool->takes_plain_json && (tool->read_only || tool->asks));
        require(!json_array_size(json_object_get(definition, "files")));
    }
}

static void on_handshake_done(void *owner, const json_t *capabilities, const char *failure)
{
    struct client *client = owner;
    if (failure) {
        client->endings++;
        return;
    }
    require(client->connection.revision);
    listing_start(&client->listing, &client->connection);
    connection_listen(&client->connection);
}

static void on_left_out(void *owner, const char *why)
{
    require(why[0]);
}

static void on_changed(void *owner)
{
}

void fuzz(struct span input)
{
    static const struct endpoint endpoint = {.name = "server", .url = "unused"};
    scoped(message_buffer_free) struct message_buffer incoming = {.limit = MIB};
    struct error err;
    struct client client = {
        .connection = {.tools_changed = on_changed},
        .handshake = {.done = on_handshake_done, .owner = &client},
        .listing = {&endpoint, on_listed, on_left_out, .owner = &client},
    };
    require(connection_open(&client.connection, uv_default_loop(), &endpoint, &err) == 0);
    handshake_start(&client.handshake, uv_default_loop(), &client.connection, false);
    message_buffer_add(&incoming, input);
    message_buffer_dispatch(&incoming, wire.client->received, wire.owner);
    /* As the real owner does, which would otherwise start a handshake on the closed connection. */
    client.endings += client.handshake.timer != NULL;
    handshake_stop(&client.handshake);
    connection_close(&client.connection, "has gone");
    require(client.endings == 1);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
