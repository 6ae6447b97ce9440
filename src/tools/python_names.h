/* How a Python program spells the names of tools and parameters, which may be any text. */
#pragma once

#include "json/value.h"

/* Adds tools.github.search or, where attributes would not reach it, tools["fx-rate"]. */
void python_name_add_tool(const char *name, struct buffer *out);
/* A new map from each of the schema's parameters, in order, to its keyword: its own name if that
 * will do, else one like from_ or page_size that no other parameter has. */
json_t *python_names_of_parameters(const json_t *schema);
