/* One call of one of our tools. It usually lasts as long as its request does. But from MCP_MODERN
 * on, a question to the user answers the request, and the call is parked until another brings the
 * reply; and a call that is cancelled goes on until its operation has stopped. */
#pragma once

#include "front/mcp/request.h"
#include "loop/defer.h"

struct mcp_session {
    struct owner *owner;
    TAILQ_HEAD(, mcp_call) calls; /* oldest first */
    struct map elicitations;      /* by key */
    uint64_t connection_count;
    bool is_closing;
};

/* One of the tools that Cloche offers. */
struct mcp_tool {
    const char *name, *description;
    const char *parameters, *required; /* as the JSON of a schema has them, less sandbox_id */
    bool read_only, in_sandbox;
    bool takes_turns; /* with the others of its sandbox that do */
    /* Must lead to mcp_call_finish, usually by way of mcp_call_service. */
    void (*begin)(struct mcp_call *call);
};

/* For an operation that has succeeded. */
typedef void mcp_continuation(struct mcp_call *call, const struct outcome *outcome);

struct mcp_call {
    struct mcp_session *session;
    const struct mcp_tool *tool;
    json_t *args;
    struct jsonrpc_request *request; /* NULL while it is parked, and once it is cancelled */
    struct buffer content;           /* for its tool to keep a blob in */
    /* For elicitation.c. */
    TAILQ_HEAD(, elicitation) elicitations;
    struct deferred elicit;
    /* Private. */
    TAILQ_ENTRY(mcp_call) link;
    enum {
        CALL_WAITING,
        CALL_WORKING,
        CALL_FINISHED
    } phase;
    struct digest digest; /* of the tool and the arguments */
    size_t bytes;
    bool is_repeat; /* the same call was under way when it came */
    bool is_cancelled, opened_sandbox;
    struct queue_slot slot;
    struct operation *operation;
    mcp_continuation *then;
    struct id run;  /* whose result it has */
    char *progress; /* for the next report */
    char *state;    /* the secret that unparks it, or NULL */
    char *delivery; /* the id of its last request */
    uint64_t asked_at_ms, ticks;
    json_t *result;
    struct deferred next;
    struct timer *ticker;
};

/* Takes the request, unless `params` breaks the protocol. */
int mcp_call_accept(struct jsonrpc_request *request, const struct mcp_tool *tool, json_t *params,
                    struct error *err);
/* The client no longer wants the answer to that request, whether it has been sent or not. */
void mcp_call_withdraw(struct mcp_connection *connection, const json_t *id);
/* Answers its request with these questions, and takes ownership of them. */
void mcp_call_park(struct mcp_call *call, json_t *requests);

/* The argument's text, or "" if it is absent. */
const char *mcp_call_text(const struct mcp_call *call, const char *key);
/* Performs an operation in the call's sandbox, where "write" has `content` as its blob. Takes
 * ownership of `params`. A failure finishes the call. */
void mcp_call_service(struct mcp_call *call, const char *operation, json_t *params,
                      mcp_continuation *then);
/* Takes ownership of the list `content`. */
void mcp_call_finish(struct mcp_call *call, json_t *content, bool is_error);
void mcp_call_say(struct mcp_call *call, struct span text);
void mcp_call_fail(struct mcp_call *call, const char *message);
