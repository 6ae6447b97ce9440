/* The `docker` command. All here blocks. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/id.h"

#include <sys/types.h>

#define DOCKER_PATIENCE_MS 60000
/* On every container and volume of ours. */
#define DOCKER_LABEL "cloche"

/* `output` may be NULL. */
int docker_feed(struct span input, int patience_ms, struct buffer *output, struct error *err,
                const char *const *words);
#define docker_call(output, err, ...) \
    docker_feed(span_of(""), DOCKER_PATIENCE_MS, output, err, (const char *[]){__VA_ARGS__, NULL})

/* A container's name, with a process that removes the container once the lifeline has closed. That
 * holds if the engine is killed, and whatever has become of the guest. */
struct reaper {
    struct id name;
    int lifeline;
    pid_t pid; /* 0 if there is none */
};

int reaper_start(struct reaper *reaper, struct error *err);
/* Starts the removal, and does not wait. */
void reaper_cut(struct reaper *reaper);
/* Removes, and waits unless the daemon is away. Takes one that is all zeros. */
void reaper_end(struct reaper *reaper);
