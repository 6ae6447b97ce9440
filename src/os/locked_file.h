/* Files that several processes keep records in. These block. Failure is -1 with errno set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* A holder that keeps a lock for this long is taken to be stuck. */
#define LOCK_PATIENCE_MS 10000
#define LOCK_IS_STUCK "another process has held its lock for 10 s"

struct lock_wait {
    uint64_t patience_ms; /* with 0, it is only tried twice */
    bool has_timed_out;
};

/* flock, which gives up with ETIMEDOUT once the patience has run out. */
int file_lock_within(int fd, int operation, struct lock_wait *wait);
/* The same, with LOCK_PATIENCE_MS. */
int file_lock(int fd, int operation);
/* Opens a regular file to read and write, and creates it for its owner alone. */
int file_open_private(const char *path, int extra_flags);
/* The same, and locked, for a file that whoever holds the lock may replace or rename. */
int file_open_locked(const char *path, int extra_flags, struct lock_wait *wait,
                     struct stat *status);
/* Makes the folder that `path` is in, and those above it, for their owner alone. */
int file_make_folder(const char *path);
/* Makes the name of a new file survive a loss of power. */
int file_sync_folder(const char *path);
