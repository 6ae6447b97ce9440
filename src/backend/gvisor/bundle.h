/* The OCI bundle that runsc is given. */
#pragma once

#include "backend/backend.h"
#include "jail/mount/plan.h"

#define BUNDLE_FOLDER "/bundle"

/* The sandbox's writable folders are gVisor's own, so a link within one is a setup step. */
void bundle_add_links(const struct mount_plan *root, struct strings *setup_steps);
/* Adds it to `plan`, taking the steps of `root` for its root. `argv` is its first process. */
void bundle_plan(struct mount_plan *plan, struct mount_plan *root, const struct strings *argv,
                 const struct sandbox_spec *spec, uint64_t descriptors);
