/* The `docker` command. Every function here blocks. */
#pragma once

#include "base/id.h"
#include "os/command.h"

#include <sys/types.h>

#define DOCKER_TIMEOUT_MS 60000
/* On every container and volume of ours. */
#define DOCKER_LABEL "cloche"

/* As command_feed, with the arguments of `docker` last. */
#define docker_feed(input, timeout_ms, output, err, ...) \
    command_feed((char **)(const char *[]){"docker", __VA_ARGS__, NULL}, input, timeout_ms, \
                 output, err)
#define docker_call(...) docker_feed(span_of(""), DOCKER_TIMEOUT_MS, __VA_ARGS__)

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
