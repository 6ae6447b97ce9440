/* The sandbox's files. The guest sees only what the program sees, so a link leads nowhere new. */
#pragma once

#include "base/buffer.h"

#include <time.h>

/* These open regular files only, and return -1 with errno set. The first makes the file's folders,
 * and empties it. */
int files_create(const char *path);
int files_open(const char *path);

/* The functions that list add names that each end with NUL, and return 0 or an errno: E2BIG if
 * there were too many to list, or to look at. */

/* What is in a folder or, with `at_any_depth`, the files beneath it. */
int files_list(const char *folder, bool at_any_depth, struct buffer *names);
/* A time that is after each change to the workspace so far, and not after any to come. */
struct timespec files_mark(void);
/* The workspace's files that changed since `mark`. */
int files_list_changes(struct timespec mark, struct buffer *names);
