/* The native back end: namespaces, Landlock, seccomp and cgroups, with no daemon and no root. */
#pragma once

#include "backend/backend.h"

extern const struct backend native_backend;
