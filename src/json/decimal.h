/* Decimals that are exact. Among a call's bound arguments one is {"$cloche": "decimal", "data":
 * TEXT}. Rules and replay take it for a number, and people and tools get its text. Any other number
 * with a fraction stands for the nearest double, since that is what a tool makes of it. */
#pragma once

#include "json/value.h"

/* The decimal that a string spells, or NULL. */
json_t *decimal_from_text(const json_t *string);
bool decimal_is(const json_t *value);
/* A copy of `value` with text for each decimal. It is `value` itself if that holds none. */
json_t *decimal_replace_with_text(json_t *value);

/* These take a decimal or a number, and go by its digits. */
int decimal_compare(const json_t *a, const json_t *b);
bool decimal_is_whole(const json_t *number);
/* `divisor` is above zero, and has at most 17 significant digits. */
bool decimal_is_multiple(const json_t *number, const json_t *divisor);
/* Adds one spelling for all equal decimals: that of canonical_add for an equal plain number. */
void decimal_add_canonical(const json_t *number, struct buffer *out);
