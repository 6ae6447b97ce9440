/* The tools of "mcpServers", for a gate. Their clients live in a process of their own, the hub
 * (front/mcp/hub_process.h), so that nothing a server sends is parsed by the engine, and so that
 * the servers are stopped in good order however their user ends.
 *
 * Each request has a socket to itself, which is passed to the hub on its standard input. A request
 * is one line: a verb, a space and JSON. The reply is an outcome's name, a newline, a body and a
 * NUL. Closing the socket before then cancels the request. */
#pragma once

#include "tools/tool.h"

struct hub;

/* Starts the servers of the map `servers`, and blocks until each has listed its tools. Relative
 * paths start from `folder`. */
struct hub *hub_start(const json_t *servers, const char *folder, struct error *err);
/* Adds the tools as they were last listed. Each of them holds the hub. */
int hub_add_tools(struct hub *hub, struct toolset *tools, struct error *err);
/* Not for a gate: invoking this, with any arguments, brings the list up to date. */
const struct tool *hub_refresher(const struct hub *hub);
/* Takes NULL. When its last holder lets go, the servers are stopped, which blocks for a moment. */
void hub_release(struct hub *hub);
