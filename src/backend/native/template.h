/* A template is a Python interpreter that has done its imports and runs as a fork server. */
#pragma once

#include "backend/backend.h"

extern const struct template_ops native_templates;
