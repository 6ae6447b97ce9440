/* Where the back ends really differ. `cloche doctor --json` gives this table to the tests, which
 * hold both the sandboxes and docs/reference/backends.md to it. */
#pragma once

#include "backend/backend.h"

/* A map from each feature's name to whether such a sandbox has it. */
json_t *features_describe(enum backend_id backend, bool has_image);
