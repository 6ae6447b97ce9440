/* A request during which the engine calls the SDK's functions: tools, callbacks and models. */
#pragma once

#include "front/rpc/peer.h"
#include "sandbox/run/result.h"
#include "tools/tool.h"

/* At the start of such a request's own state. Every call must have ended before the request. */
struct caller {
    struct exchange exchange;
    /* Private. */
    LIST_HEAD(, remote_call) calls;
    json_int_t last_call;
};

/* Its context is the caller. */
extern const struct tool_provider caller_provider;
exchange_handler caller_reply;
/* Its owner is the exchange. */
journal_listener caller_send_journal;
/* `step` is NULL unless the run was an agent's. */
void caller_send_result(struct exchange *exchange, const char *event, json_t *step,
                        const struct result *result);
