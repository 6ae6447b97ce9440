/* The MCP server on standard input and output, with a message on each line. */
#pragma once

#include "front/mcp/server.h"

/* Serves until the input ends, the output breaks or a signal comes. Then closes the service, and
 * runs the engine to its end. */
void mcp_serve_stdio(struct engine *engine, struct mcp_service *service);
