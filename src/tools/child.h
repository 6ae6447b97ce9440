/* One run of a host command, on the event loop. */
#pragma once

#include "tools/command.h"

struct child_ending {
    int status;         /* as waitpid gives it */
    struct span output; /* stops growing past TOOL_VALUE_MAX */
    size_t output_size;
    struct span complaint; /* the end of its standard error, less any credentials */
};

struct child;
/* The child is gone after this. */
typedef void child_callback(void *owner, const struct child_ending *ending);

/* `input` and a newline go to its standard input. */
struct child *child_start(uv_loop_t *loop, const struct host_command *command, struct span input,
                          child_callback *ended, void *owner, struct error *err);

/* Takes the output as it comes, in place of keeping it. Empty `bytes` are its end. */
typedef void child_listener(void *owner, struct span bytes);
/* For a command that lasts: its input stays open, and its process group ends with it. */
struct child *child_converse(uv_loop_t *loop, const struct host_command *command,
                             child_listener *listener, child_callback *ended, void *owner,
                             struct error *err);
/* Does nothing once the input has ended. */
void child_write_line(struct child *child, struct span line);
/* How much is still to be written. */
size_t child_unread(const struct child *child);
/* Closes its input, once all has been written. */
void child_end_input(struct child *child);

/* To its process group, if it has its own. */
void child_signal(const struct child *child, int signal_number);
/* Kills it. The callback is not called. */
void child_abandon(struct child *child);
