/* The part of the file system that every native sandbox has. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

void layout_plan(struct plan *plan, const struct sandbox_spec *spec);
/* Whether a host path, with no link in it, is in every sandbox already. */
bool layout_includes(const char *path);
