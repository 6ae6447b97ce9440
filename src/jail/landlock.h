/* Landlock: a second layer behind the mounts. It also does what they cannot: it closes FIFOs on
 * read-only mounts to writing and, from Linux 7.1, every socket that was bound outside. */
#pragma once

#include "jail/mount/plan.h"

/* The kernel's Landlock ABI, or 0 if it has none that ordinary programs can live with. */
int landlock_abi(void);
/* In the new root: confines writing to the plan's writable places. Makes only system calls. */
int landlock_apply(int abi, const struct mount_plan *plan);
