/* The calls that wait for a server's reviewer. */
#pragma once

#include "base/map.h"
#include "tools/tool.h"

#include <sys/queue.h>

struct approval_queue {
    TAILQ_HEAD(, pending_approval) pending; /* oldest first */
    struct map by_id;
    json_t *count_by_run; /* NULL while none waits */
    size_t bytes;
};

/* An approver, whose context is the service. */
extern const struct tool_provider approval_queue_provider;

/* Parses what an approver is asked. Fails if it is too long to show a person whole. */
json_t *approval_parse_for_display(struct span text, struct error *err);
