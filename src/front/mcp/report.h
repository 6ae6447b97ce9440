/* A run's result as a model reads it: a text of bounded length, and the images. */
#pragma once

#include "sandbox/result.h"

/* A list of content blocks. `effects` is as report_keep_call leaves it, and `note` may be NULL. */
json_t *report_content(const struct result *result, const json_t *effects, size_t effect_count,
                       const char *note);

/* Adds a line for one of a result's calls to the list `lines`, which keeps only the latest. */
void report_keep_call(json_t *lines, const json_t *call);
/* `count` includes those that the list has dropped. */
void report_add_calls(struct buffer *out, const json_t *lines, size_t count);
