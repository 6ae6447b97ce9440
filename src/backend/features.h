/* Where the back ends really differ. `cloche doctor --json` gives this table to the tests, which
 * hold both the sandboxes and docs/reference/backends.md to it. */
#pragma once

#include "backend/backend.h"

enum sandbox_kind {
    KIND_NATIVE,
    KIND_DOCKER,
    KIND_GVISOR,
    KIND_GVISOR_IN_DOCKER,
    KIND_COUNT,
};

enum sandbox_kind features_sandbox_kind(enum backend_id backend, bool has_image);
/* A map from each feature's name to whether this kind has it. */
json_t *features_describe(enum sandbox_kind kind);
