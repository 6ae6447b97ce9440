/* The patterns in a tool's own schema. */
#pragma once

#include "json/value.h"

/* Fails, with its place and the reason, for a pattern that schema_check could not apply. Unknown
 * and malformed keywords are passed over, as they are left to the tool. `schema` may be NULL. */
int schema_require_patterns(const json_t *schema, struct error *err);
