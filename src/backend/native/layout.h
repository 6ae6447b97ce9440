/* The part of the file system that every native sandbox has. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

/* The host's software, and the settings that it needs. */
void layout_plan_host(struct plan *plan);
/* All that is made up, which goes on top of that or of a rootfs. */
void layout_plan(struct plan *plan, const struct sandbox_spec *spec);
/* Whether a host path, with no link in it, is in every sandbox already. */
bool layout_includes(const char *path);
