/* Brings Node into the sandbox, where it is installed outside the system's folders, as by nvm. */
#pragma once

#include "jail/mount/plan.h"
#include "jail/spec.h"

/* Having none fails only if one was named. */
int node_plan(struct mount_plan *plan, const struct sandbox_spec *spec, struct error *err);
