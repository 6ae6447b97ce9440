/* The OCI bundle that runsc is given. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

#define BUNDLE_FOLDER "/bundle"

/* The sandbox's writable folders are gVisor's own, so a link within one is an errand. */
void bundle_add_links(const struct plan *root, struct strings *errands);
/* Adds it to `plan`, taking the steps of `root` for its root. `argv` is its first process. */
void bundle_plan(struct plan *plan, struct plan *root, const struct strings *argv,
                 const struct sandbox_spec *spec, uint64_t descriptors);
