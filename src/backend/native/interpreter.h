/* Brings a Python installation into the sandbox, at the paths that it has on the host. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

/* Sets the instance's `python`. An unusable one fails only if it was named: a shell needs none. */
int interpreter_plan(struct plan *plan, const struct sandbox_spec *spec, struct instance *instance,
                     struct error *err);
