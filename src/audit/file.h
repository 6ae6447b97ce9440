/* Appending to an audit log that other processes append to as well. These block. */
#pragma once

#include "audit/checkpoint.h"
#include "audit/key.h"
#include "os/locked_file.h"

#include <sys/types.h>

struct audit_file {
    const char *path;
    const struct audit_keyring *keyring;
    int fd; /* -1 until the first append */
    /* Private. */
    struct buffer key;
    struct checkpoint last; /* the log's last record, while its size is `size` */
    off_t size;
    bool is_half_done; /* the records are written, and the checkpoints still wait for the lock */
};

/* `records` are lines, each a JSON object less its closing brace. All are written, or none.
 * With `durably`, they are on disk when this returns. The caller adds the path to an error.
 * If `wait` times out, call it again with the same records, or not at all. */
int audit_file_append(struct audit_file *file, struct span records, bool durably,
                      struct lock_wait *wait, struct error *err);
void audit_file_close(struct audit_file *file);
