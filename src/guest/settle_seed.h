/* An image's own /workspace is read-only, so the sandbox's starts as a copy of it. */
#pragma once

#include "base/error.h"

int seed_workspace(const char *folder, struct error *err);
