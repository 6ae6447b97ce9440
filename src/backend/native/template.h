/* Templates of the native back end. One lives in namespaces and a read-only root like a sandbox's,
 * with none of the caller's mounts, and runs only the interpreter's own code and `preload`. */
#pragma once

#include "backend/backend.h"

extern const struct template_ops native_templates;
