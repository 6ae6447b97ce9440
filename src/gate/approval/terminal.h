/* The approver that asks at a terminal. Requests take turns, also across processes. */
#pragma once

#include "tools/tool.h"

/* A front that shows the program's output on the same terminal, and must not write over a
 * prompt. */
struct terminal_sharer {
    /* Stops showing output. Returns false while some is still on its way. */
    bool (*pause_output)(void *owner);
    void (*resume_output)(void *owner);
    void *owner;
};

struct terminal {
    char *path;
    struct terminal_sharer sharer; /* may be all zeros */
};

extern const struct tool_provider terminal_provider;

/* A context for terminal_provider, which releases it. */
struct terminal *terminal_new(const char *path);
/* The terminal of this process's standard streams, for free(), or NULL. */
char *terminal_find(void);
