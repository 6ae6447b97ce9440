/* One entry of "mcpServers": how a server is reached, and how long it may take. */
#pragma once

#include "tools/command.h"

struct endpoint {
    char *name;
    struct host_command *command; /* or else */
    char *url;
    struct strings headers; /* "Name: value" */
    uint64_t timeout_ms, start_timeout_ms;
    bool is_disabled; /* then nothing else has been read */
};

/* Relative paths start from `folder`. Free the endpoint whether this fails or not. */
int endpoint_read(struct endpoint *endpoint, const char *name, const json_t *entry,
                  const char *folder, struct error *err);
void endpoint_free(struct endpoint *endpoint);
