/* The top level of a JSON object that cannot be parsed, or kept: its short members, with 0 for each
 * list, map and long string. That is enough to tell which request a bad message is about. */
#pragma once

#include "json/value.h"

/* All zeros to begin with. Its memory is bounded. */
struct shallow_scan {
    struct buffer text, string;
    size_t depth;
    bool is_in_string, is_escaped;
};

void shallow_scan_add(struct shallow_scan *scan, struct span bytes);
/* Returns NULL if even the top level is malformed. Leaves the scan empty. */
json_t *shallow_scan_finish(struct shallow_scan *scan);
