/* One run of a host command, on the event loop. */
#pragma once

#include "tools/command.h"

struct subprocess_exit {
    int status;         /* as waitpid gives it */
    struct span output; /* stops growing past TOOL_VALUE_MAX */
    size_t output_size;
    struct span stderr_tail; /* the end of its standard error, less any credentials */
};

struct subprocess;
/* The child is gone after this. */
typedef void subprocess_callback(void *owner, const struct subprocess_exit *ending);

/* `input` and a newline go to its standard input. */
struct subprocess *subprocess_start(uv_loop_t *loop, const struct host_command *command,
                                    struct span input, subprocess_callback *ended, void *owner,
                                    struct error *err);

/* Takes the output as it comes, in place of keeping it. Empty `bytes` are its end. */
typedef void subprocess_listener(void *owner, struct span bytes);
/* For a long-running command: its input stays open, and its process group ends with it. */
struct subprocess *subprocess_start_persistent(uv_loop_t *loop, const struct host_command *command,
                                               subprocess_listener *listener,
                                               subprocess_callback *ended, void *owner,
                                               struct error *err);
/* Does nothing once the input has ended. */
void subprocess_write_line(struct subprocess *child, struct span line);
/* How much is still to be written. */
size_t subprocess_unread(const struct subprocess *child);
/* Closes its input, once all has been written. */
void subprocess_end_input(struct subprocess *child);

/* To its process group, if it has its own. */
void subprocess_signal(const struct subprocess *child, int signal_number);
/* Kills it. The callback is not called. */
void subprocess_abandon(struct subprocess *child);
