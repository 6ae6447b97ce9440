/* The `docker` command. Every function here blocks. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/id.h"

#include <sys/types.h>

#define DOCKER_TIMEOUT_MS 60000
/* On every container and volume of ours. */
#define DOCKER_LABEL "cloche"

/* `output` may be NULL. */
int docker_call_with_input(struct span input, int timeout_ms, struct buffer *output,
                           struct error *err, const char *const *arguments);
#define docker_call(output, err, ...) \
    docker_call_with_input(span_of(""), DOCKER_TIMEOUT_MS, output, err, \
                           (const char *[]){__VA_ARGS__, NULL})

/* A container's name, with a process that removes the container once `death_pipe` has closed. That
 * holds if the engine is killed, and whatever has become of the guest. */
struct reaper {
    struct id name;
    int death_pipe;
    pid_t pid; /* 0 if there is none */
};

int reaper_start(struct reaper *reaper, struct error *err);
/* Starts the removal, and does not wait. */
void reaper_trigger(struct reaper *reaper);
/* Removes, and waits unless the daemon is away. Takes one that is all zeros. */
void reaper_wait(struct reaper *reaper);
