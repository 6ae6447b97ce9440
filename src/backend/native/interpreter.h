/* Brings a Python installation into the sandbox, at the paths that it has on the host. */
#pragma once

#include "backend/backend.h"
#include "backend/native/plan.h"

/* Sets `*python` to the path to run, for free(), or to NULL if none was named and none is found. */
int interpreter_plan(struct plan *plan, const struct sandbox_spec *spec, char **python,
                     struct error *err);
