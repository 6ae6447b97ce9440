/* The top level of a JSON object that cannot be parsed, or kept: its short members, with 0 for each
 * list, map and long string. That is enough to tell which request a bad message is about. */
#pragma once

#include "json/value.h"

/* All zeros to begin with. Its memory is bounded. */
struct outline {
    struct buffer text, string;
    size_t depth;
    bool is_in_string, is_escaped;
};

void outline_add(struct outline *outline, struct span bytes);
/* Returns NULL if even the top level is malformed. Leaves the outline empty. */
json_t *outline_finish(struct outline *outline);
