/* Lists of environment variables, each NAME=VALUE. */
#pragma once

#include "base/memory.h"

/* Leaves each name once, in its first place and with its last value. */
void variables_merge(struct strings *env);
