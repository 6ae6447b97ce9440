/* Comparing values by what they mean, and not by how they were spelled. */
#pragma once

#include "json/value.h"

/* Adds bytes that are the same for two values just when those are equal, as JSON Schema has it:
 * the order of keys does not count, and 1 is 1.0. */
void canonical_add(const json_t *value, struct buffer *out);
/* NULL equals only NULL. */
bool canonical_equal(const json_t *a, const json_t *b);
/* Below, at or above zero. Exact for integers of any size. Both must be numbers; `a` may be
 * a decimal. */
int canonical_compare_numbers(const json_t *a, const json_t *b);
bool canonical_is_whole(const json_t *number);
/* `divisor` is above zero. */
bool canonical_is_multiple(const json_t *number, const json_t *divisor);

struct digest {
    unsigned char bytes[16];
};
struct digest digest_of(struct span bytes);
struct digest_text {
    char text[2 * sizeof(struct digest) + 1];
};
struct digest_text digest_hex(struct digest digest);
bool digest_equals(struct digest a, struct digest b);
