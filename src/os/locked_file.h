/* Files that several processes keep records in. These block. Failure is -1 with errno set. */
#pragma once

#include <sys/stat.h>

/* flock, which gives up with ETIMEDOUT if a holder is stuck. */
int file_lock(int fd, int operation);
/* Opens a regular file to read and write, and creates it for its owner alone. */
int file_open_private(const char *path, int extra_flags);
/* The same, and locked, for a file that whoever holds the lock may replace or rename. */
int file_open_locked(const char *path, int extra_flags, struct stat *status);
/* Makes the folder that `path` is in, and those above it, for their owner alone. */
int file_make_folder(const char *path);
/* Makes the name of a new file survive a loss of power. */
int file_sync_folder(const char *path);
