/* What a tool's schema says that its arguments come to. */
#pragma once

#include "json/value.h"

/* Changes `args` in place: each member that is absent gets the schema's "default", and text with
 * "format": "decimal" becomes a decimal. Returns whether anything changed.
 *
 * A default of null is left out, since a tool may tell "clear this" from "leave this alone". So is
 * one that its own schema would refuse. */
bool defaults_apply(const json_t *schema, json_t *args);
/* Whether it could change anything. */
bool defaults_exist(const json_t *schema);
