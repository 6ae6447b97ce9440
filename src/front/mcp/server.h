/* Cloche as an MCP server, apart from any transport.
 *
 * A session is one user's: it holds the calls that outlast a request, and through its owner the
 * sandboxes and the runs that can be resumed. A connection is one stream of a session's messages:
 * standard input and output, or a single HTTP request. */
#pragma once

#include "mcp/message_buffer.h"
#include "service/owner.h"
#include "service/service.h"

/* The limit for a transport's message buffers. */
#define MCP_MESSAGE_MAX (32 * MIB)

/* For a session whose calls share sandboxes, and for all the calls that nothing ties to another. */
extern const struct owner_policy mcp_user_policy, mcp_stateless_policy;

struct mcp_session;
struct mcp_connection;

/* Takes over the caller's hold on `owner`. */
struct mcp_session *mcp_session_new(struct owner *owner);
/* After its connections. Cancels all work, and then frees the session. */
void mcp_session_close(struct mcp_session *session);

/* No function may call back into the connection. */
struct mcp_transport {
    void (*send)(void *context, const json_t *message);
    /* Whether the client has hung up. May be NULL. */
    bool (*is_abandoned)(void *context);
    /* In a server: the slot that was got for the message, which a call takes over. Else NULL. */
    struct queue_slot *(*slot)(void *context);
};

/* `revision` is as if `initialize` had agreed on it, with no elicitation. It may be NULL. */
struct mcp_connection *mcp_connection_new(struct mcp_session *session, const char *revision,
                                          const struct mcp_transport *transport, void *context);
/* Takes the message, whatever it holds. May send before it returns. */
void mcp_connection_receive(struct mcp_connection *connection, struct message_buffer *buffer);
/* The same for a message that has been parsed, which it borrows. */
void mcp_connection_take(struct mcp_connection *connection, json_t *message);
/* Cancels its open requests. */
void mcp_connection_free(struct mcp_connection *connection);
