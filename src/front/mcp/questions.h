/* The approver that asks the client's user, by elicitation. Before MCP_MODERN a question is a
 * request of ours. From then on it is the answer to the client's, and parks the errand. */
#pragma once

#include "front/mcp/errand.h"

/* Its context is the errand. */
extern const struct tool_provider question_provider;

/* Takes a response to a request of ours, and passes over any other. */
void questions_take_response(struct mcp_peer *peer, const json_t *response);
/* Takes the inputResponses of a call that has come again, which may be NULL or lack some. */
void questions_take_replies(struct errand *errand, const json_t *replies);
/* Tells the client that no question of the errand needs an answer any more. */
void questions_retract(struct errand *errand);
