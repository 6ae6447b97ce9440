#pragma once

#include "backend/backend.h"

extern const struct backend gvisor_backend;
