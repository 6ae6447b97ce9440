/* The approver that asks the client's user, by elicitation. Before MCP_MODERN a question is a
 * request of ours. From then on it is the answer to the client's, and parks the call. */
#pragma once

#include "front/mcp/tool_call.h"

/* Its context is the call. */
extern const struct tool_provider elicitation_provider;

/* Takes a response to a request of ours, and passes over any other. */
void elicitation_take_response(struct mcp_connection *connection, const json_t *response);
/* Takes the inputResponses of a call that has come again, which may be NULL or lack some. */
void elicitation_take_replies(struct mcp_call *call, const json_t *replies);
/* Tells the client that no question of the call needs an answer any more. */
void elicitation_retract_all(struct mcp_call *call);
