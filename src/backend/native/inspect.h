/* What the host's /proc says of a template and its forks. Their own word is not taken. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Fails if it holds what its forks would share, or could not keep: memory or an open file. */
int inspect_template(pid_t template, struct error *err);
/* Fails unless it is the guest's child, and is confined in every way as the guest is. Returns its
 * pid within the sandbox. */
pid_t inspect_fork(pid_t fork, pid_t guest, struct error *err);
