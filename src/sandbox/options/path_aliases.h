/* The other names that a file has on the host. Each path given is absolute, with no link in it. */
#pragma once

#include "base/error.h"
#include "os/mountinfo.h"

#include <stdbool.h>

/* Whether a bind mount shows `path`, which need not exist yet, within `folder`. */
bool alias_is_bound_within(const struct mountinfo *mounts, const char *path, const char *folder);
/* 1 if `folder` holds, or is, a hard link to the file, 0 if not, and -1 if it cannot be searched.
 * If the file has several links, this takes time in proportion to the files in `folder`. */
int alias_find_link(const char *path, const char *folder, struct error *err);
