/* Docker cannot id-map a mount. So root does, and leaves the result where the daemon can bind it,
 * in a folder that only root can enter, until the container has started. */
#pragma once

#include "base/error.h"

struct idmap_mounts {
    char *path; /* NULL until it is first used */
    int dir;    /* locked */
    unsigned count;
};

/* Returns the path at which the detached mount `tree` now is, for free(). NULL on failure. */
char *idmap_mounts_add(struct idmap_mounts *mounts, int tree, struct error *err);
void idmap_mounts_clear(struct idmap_mounts *mounts);
/* Clears those of engines that were killed. */
void idmap_mounts_remove_stale(void);
