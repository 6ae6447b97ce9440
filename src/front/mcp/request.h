/* A client's request, from its arrival until it is answered or cancelled. */
#pragma once

#include "front/mcp/server.h"

#include <sys/queue.h>

struct mcp_connection {
    struct mcp_session *session;
    uint64_t number; /* among the session's connections */
    const struct mcp_transport *transport;
    void *context;
    struct map requests; /* by id, as JSON */
    /* From `initialize`, if that has come. */
    const char *revision;
    bool can_ask;
};

/* Requests that came as one list, and so are answered as one. */
struct batch {
    struct mcp_connection *connection;
    json_t *answers;
    size_t holders;
};

struct jsonrpc_request {
    struct mcp_connection *connection;
    struct batch *batch; /* may be NULL */
    json_t *id;
    json_t *progress_token; /* may be NULL */
    const char *revision;
    bool can_ask;          /* the client can put a form to its user */
    struct mcp_call *call; /* that will answer it, if it is not answered at once */
};

/* Its maker holds it. */
struct batch *batch_new(struct mcp_connection *connection);
/* When its last holder lets go, the answers are sent. Takes NULL. */
void batch_release(struct batch *batch);

/* `id` is NULL for a message that can only be refused. */
struct jsonrpc_request *jsonrpc_new(struct mcp_connection *connection, struct batch *batch,
                                    json_t *id);
struct jsonrpc_request *jsonrpc_find(const struct mcp_connection *connection, const json_t *id);
/* A name for a request that no other connection's has, and that outlasts it. For free(). */
char *jsonrpc_delivery_id(const struct mcp_connection *connection, const json_t *id);
/* Sends a notification or a request that belongs with it, and takes ownership of that. */
void jsonrpc_send(const struct jsonrpc_request *request, json_t *message);

/* Each of these frees the request. They take ownership of `result` and `data`. */
void jsonrpc_answer(struct jsonrpc_request *request, json_t *result);
void jsonrpc_refuse(struct jsonrpc_request *request, int code, const char *message, json_t *data);
void jsonrpc_drop(struct jsonrpc_request *request);
