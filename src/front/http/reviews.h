/* The calls that wait for whoever holds the reviewer's token. */
#pragma once

#include "tools/tool.h"

#include <sys/queue.h>

struct reviews {
    TAILQ_HEAD(, review) pending; /* oldest first */
    size_t count, bytes;
};

/* An approver, whose context is the server. */
extern const struct tool_provider review_provider;

bool reviews_concern(const struct reviews *reviews, const char *run);
/* How many runs have a call that waits. */
size_t reviews_count_runs(const struct reviews *reviews);
