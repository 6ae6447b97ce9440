/* What /proc says of the descendants of a process, which itself is left out. These block. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

/* Adds text that stays the same for as long as none of them runs. Returns false if one is running
 * now, or if that cannot be told. */
bool process_tree_describe_sleep(pid_t ancestor, struct buffer *text);
/* The room on `device` of the deleted files that they hold open. */
uint64_t process_tree_deleted_bytes(pid_t ancestor, dev_t device);
