/* The SDK's functions, as the engine calls them: tools, callbacks and models. */
#pragma once

#include "front/rpc/request.h"

/* Its context is the request, whose calls all end before it does. */
extern const struct tool_provider client_tools_provider;

int client_tools_reply(struct rpc_request *request, struct message *message, struct error *err);
