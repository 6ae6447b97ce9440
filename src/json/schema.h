/* JSON Schema, draft 2020-12, less remote references, "format" and the unevaluated* keywords.
 * The tagged values of docs/tools.md count as what they stand for. */
#pragma once

#include "json/value.h"

/* In order, so that "and" is the lesser of two verdicts and "or" the greater. */
enum schema_verdict {
    SCHEMA_MISMATCH,
    SCHEMA_DOUBTFUL,  /* the value defies a check: NaN against a bound, or too much work */
    SCHEMA_UNCHECKED, /* it depends on a keyword that is not checked here */
    SCHEMA_MATCH,
};

/* For the first two verdicts, `err` says where in `value` the fault is, and what was expected. */
enum schema_verdict schema_check(const json_t *schema, const json_t *value, struct error *err);
/* Fails if the schema is malformed, or has any keyword that would go unchecked. */
int schema_require_checkable(const json_t *schema, struct error *err);
/* Follows "#/$defs/Name". Returns NULL for a reference of any other kind. */
const json_t *schema_resolve(const json_t *root, const json_t *reference);
