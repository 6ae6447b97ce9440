/* The sandbox's files. The guest sees only what the program sees, so a link leads nowhere new. */
#pragma once

#include "base/buffer.h"

#include <time.h>

/* Opens `path` to be written afresh, and makes its folders. Returns -1 with errno set. */
int files_create(const char *path);

/* A time that is after each change to the workspace so far, and not after any to come. */
struct timespec files_mark(void);
/* Adds the workspace's files that changed since `mark`, each ending with NUL.
 * Returns false if there were too many to list, or to look at. */
bool files_list_changes(struct timespec mark, struct buffer *names);
