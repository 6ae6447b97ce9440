/* The Docker back end. It drives the `docker` command, which knows of contexts, credentials and
 * remote daemons. The guest is the container's entry point. */
#pragma once

#include "backend/backend.h"

extern const struct backend docker_backend;
