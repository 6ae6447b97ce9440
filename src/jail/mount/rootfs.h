/* An unpacked image, in place of the host's software. Like the host's /usr it is trusted, and so it
 * is not searched for sockets. */
#pragma once

#include "jail/mount/plan.h"
#include "jail/spec.h"

/* Puts the image beneath what `plan` has, without writing to it, and adds the setup steps. */
int rootfs_plan(struct mount_plan *plan, const struct sandbox_spec *spec,
                struct strings *setup_steps, struct error *err);
