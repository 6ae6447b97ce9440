/* A run's result as a model reads it: a text of bounded length, and the images. */
#pragma once

#include "sandbox/run/result.h"

/* A list of content blocks. `note` may be NULL. */
json_t *report_content(const struct result *result, const char *note);
/* The calls that are done or may be, with a newline before each. */
void report_add_effects(struct buffer *out, const json_t *summary);
