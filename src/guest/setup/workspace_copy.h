/* An image's own /workspace is read-only, so the sandbox's starts as a copy of it. */
#pragma once

#include "base/error.h"

int workspace_copy(const char *folder, struct error *err);
