#pragma once

#include "backend/backend.h"

extern const struct backend docker_backend;
