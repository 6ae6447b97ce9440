/* The native back end: namespaces, Landlock, seccomp and cgroups, with no daemon and no root. */
#pragma once

#include "backend/native/cell.h"

extern const struct backend native_backend;

/* Makes a sandbox of a new cell. */
int native_build(struct cell *cell, const struct native_host *host, struct launch *launch,
                 const struct sandbox_spec *spec, struct error *err);
