/* A queue of bytes for a descriptor, written without ever blocking the loop. */
#pragma once

#include "base/buffer.h"
#include "loop/watch.h"

struct writer {
    struct buffer queue; /* add to this, then call writer_flush */
    int errnum;          /* once a write has failed, all is discarded */
    /* Private. */
    int fd;
    bool may_block;
    struct watch *watch;
    watch_callback *progress;
    void *owner;
};

/* `fd` is borrowed. `progress` runs after each round of writing, and may finish the writer. */
void writer_init(struct writer *writer, uv_loop_t *loop, int fd, watch_callback *progress,
                 void *owner);
/* Writes before the loop next sleeps, so that all from one iteration of it goes out together. */
void writer_flush(struct writer *writer);
/* Discards what is still queued. */
void writer_finish(struct writer *writer);
