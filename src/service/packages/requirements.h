/* What may be installed. */
#pragma once

#include "base/error.h"

/* Passes only for names, with at most extras and versions, that match one of the globs `allowed`.
 * That may be NULL, to allow any. Names are compared as pip does, so "Foo_Bar" is "foo-bar". */
int requirements_check(const struct strings *names, const struct strings *allowed,
                       struct error *err);
