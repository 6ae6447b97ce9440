/* The variables that a program starts with. None comes from the host's environment. */
#pragma once

#include "sandbox/options.h"

/* Ours, then the image's, and then those of `env`; a later one wins. */
void environment_build(const struct options *options, const struct instance *instance,
                       struct strings *env);
