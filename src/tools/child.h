/* One run of a host command, on the event loop. */
#pragma once

#include "tools/command.h"

struct child_ending {
    int status;         /* as waitpid gives it */
    struct span output; /* stops growing past TOOL_VALUE_MAX */
    size_t output_size;
    struct span complaint; /* the end of its standard error */
};

struct child;
/* The child is gone after this. */
typedef void child_callback(void *owner, const struct child_ending *ending);

/* `input` and a newline go to its standard input. */
struct child *child_start(uv_loop_t *loop, const struct host_command *command, struct span input,
                          child_callback *ended, void *owner, struct error *err);
/* Kills it, with its process group if it has its own. The callback is not called. */
void child_abandon(struct child *child);
