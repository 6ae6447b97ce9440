/* A model is asked as a tool is. It is given a list of messages, each with a role and content, of
 * which the first is the system's. It answers with text, input_tokens, output_tokens and, if
 * it gives reasons, finish_reason. With cut_off, it says that the reply is not whole.
 * This provider asks over HTTP, and tries again where that may help. */
#pragma once

#include "agent/providers.h"
#include "tools/tool.h"

/* The context of model_provider, which borrows it. */
struct model_endpoint {
    const struct provider *provider;
    char *url;
    char *key;      /* may be NULL */
    json_t *params; /* for every request's body, with the model's name */
    uint64_t max_retries;
    /* Told why a request will be made again, and when. May be NULL. */
    void (*retrying)(void *owner, const char *why, uint64_t delay_ms);
    void *owner;
};

extern const struct tool_provider model_provider;
