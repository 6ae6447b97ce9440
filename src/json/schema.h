/* Checking a value against a tool's JSON Schema.
 *
 * Checked: type, enum, const, minimum, maximum and their exclusive forms, minLength, maxLength,
 * minItems, maxItems, prefixItems, items, properties, required, additionalProperties, allOf, anyOf,
 * and $ref within the schema. oneOf is checked as anyOf. All else is left to the tool, so a value
 * that the schema allows is never refused.
 *
 * The tagged values of docs/tools.md count as what they stand for. Bytes pass for a string only
 * where the schema has "format": "binary". */
#pragma once

#include "json/value.h"

/* On failure the message says where in `value` the first fault is, and what was expected. */
int schema_check(const json_t *schema, const json_t *value, struct error *err);
