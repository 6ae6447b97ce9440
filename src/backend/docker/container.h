/* One `docker run`, with the guest on its standard input and output. */
#pragma once

#include "backend/backend.h"
#include "backend/docker/client.h"

/* All zeros to begin with. */
struct container {
    struct reaper reaper;
    pid_t client; /* 0 if there is none */
    int stream, stderr_fd, oom_events;
};

/* `arguments` follow `docker run`. Blocks until the guest's handshake has come. Call
 * container_remove even after a failure. */
int container_start(struct container *container, const struct strings *arguments,
                    struct strings *handshake, struct error *err);
/* What `docker container inspect` says. Blocks. NULL on failure. */
json_t *container_inspect(const struct container *container, struct error *err);
/* Once its stream has ended: how often the daemon saw it run out of memory, if it was killed. */
uint64_t container_memory_kills(struct container *container);
/* Blocks, and returns whether the daemon did it. */
bool container_set_paused(struct container *container, bool is_paused);
void container_remove(struct container *container);
