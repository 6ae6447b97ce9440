/* The answer that a program gave. */
#pragma once

#include "sandbox/run/result.h"

/* The argument of final_answer; else a last line of output that starts with "RESULT:"; else the
 * last expression. Returns that, or null, and adds its text, or else all the output, to `text`. */
json_t *answer_read(const struct result *result, struct buffer *text);
/* Whether the program neither answered nor did anything that can be seen. */
bool answer_is_missing(const struct result *result);
