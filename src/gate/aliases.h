/* The other names that a file has on the host. Each path given is absolute, with no link in it. */
#pragma once

#include "base/mountinfo.h"

#include <stdbool.h>

/* Whether a bind mount shows `path`, which need not exist yet, within `folder`. */
bool alias_is_bound_within(const struct mountinfo *mounts, const char *path, const char *folder);
/* Whether `folder` holds, or is, a hard link to the file. If the file has several links, this takes
 * time in proportion to the files in `folder`. */
bool alias_is_linked_within(const char *path, const char *folder);
