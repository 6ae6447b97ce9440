/* The variables that a program starts with. None comes from the host's environment. */
#pragma once

#include "sandbox/options/options.h"

/* What the options say of them, apart from any instance. */
struct environment {
    struct strings ours, given;
};

void environment_init(struct environment *environment, const struct options *options);
/* Ours, then the image's, and then those that were given; a later one wins. */
void environment_build(const struct environment *environment, const struct instance *instance,
                       struct strings *env);
/* Whether it may send the interpreter to other files than its own. */
bool environment_redirects_python(const struct environment *environment);
void environment_free(struct environment *environment);
