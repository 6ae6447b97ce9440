/* MCP on standard input and output. */
#pragma once

#include "service/service.h"

/* Serves until standard input ends or a signal comes, and then ends every sandbox. */
int mcp_serve_stdio(const struct config *config, struct error *err);
