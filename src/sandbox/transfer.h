/* Reading, writing and listing a sandbox's files. The guest opens them, so that no link can lead
 * outside, and they pass in pieces, so that their size costs the engine no memory. */
#pragma once

#include "sandbox/sandbox.h"

struct transfer;

struct transfer_client {
    /* A piece of the file, or of the names, each of which ends with NUL. */
    void (*data)(void *owner, struct span bytes);
    /* For CHANNEL_UPLOAD: transfer_write may be called once more. */
    void (*wants_data)(void *owner);
    /* The last call. `errnum` is the sandbox's own, or 0 if the failure is of another kind. */
    void (*finished)(void *owner, const struct error *failure, int errnum);
};

/* `kind` is CHANNEL_UPLOAD, CHANNEL_DOWNLOAD, CHANNEL_LIST or CHANNEL_LIST_ALL. `path` is within
 * the workspace, or is an absolute one in /tmp, the home or a mount. */
struct transfer *transfer_start(struct sandbox *sandbox, enum channel_kind kind, const char *path,
                                const struct transfer_client *client, void *owner,
                                struct error *err);
/* Empty `bytes` are the end of the file. */
int transfer_write(struct transfer *transfer, struct span bytes, struct error *err);
/* The client has dealt with this much of what `data` gave it, so more may come. */
int transfer_consumed(struct transfer *transfer, uint64_t length, struct error *err);
/* `owner` is the transfer. */
void transfer_cancel(void *owner);
