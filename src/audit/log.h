/* An audit log, as the event loop uses it. Records are written in order on a worker thread, and
 * all that gather during one write go together in the next. After one failure, all writes fail. */
#pragma once

#include "audit/key.h"
#include "loop/file_jobs.h"
#include "json/value.h"

#include <sys/queue.h>

struct audit_log;

/* Someone who must know when a record has been written. */
struct audit_wait {
    void (*done)(void *owner, const struct error *failure);
    void *owner;
    /* Private. */
    TAILQ_ENTRY(audit_wait) link;
    uint64_t batch; /* 0 when it is not waiting */
};

/* One run's handle on the log. Copies `path` and `keyring`, and takes ownership of `common`, the
 * fields that each of its records has. The file is opened for the first record. */
struct audit_log *audit_log_new(struct file_jobs *file_jobs, const char *path,
                                const struct audit_keyring *keyring, json_t *common);
/* Returns `log`, which then lasts until it has been freed once more. Takes NULL. */
struct audit_log *audit_log_share(struct audit_log *log);
/* Takes ownership of `fields`. `wait` may be NULL, and is never called before this returns.
 * Returns whether `wait` will be told, which it is not if `log` is NULL. */
bool audit_log_add(struct audit_log *log, const char *event, json_t *fields, bool durably,
                   struct audit_wait *wait);
/* The record is still written, but `wait` is not told. */
void audit_log_forget(struct audit_log *log, struct audit_wait *wait);
/* Once the last record has been waited for, and safe within that callback. Takes NULL. */
void audit_log_free(struct audit_log *log);
