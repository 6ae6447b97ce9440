/* The gVisor back end, straight from runsc. That is started in a jail, which holds the root of a
 * native sandbox as its bundle. So both show the same files, the limits are the jail's, runsc is
 * never the host's root, and nothing of it is on the host's disk. */
#pragma once

#include "backend/backend.h"

extern const struct backend gvisor_backend;
