/* An unpacked image, in place of the host's software. Like the host's /usr it is trusted, and so it
 * is not searched for sockets. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

/* Puts the image beneath what `plan` has, without writing to it, and adds the guest's errands. */
int rootfs_plan(struct plan *plan, const struct sandbox_spec *spec, struct strings *errands,
                struct error *err);
