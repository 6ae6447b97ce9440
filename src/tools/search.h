/* Finds tools by words of their names, descriptions and parameters. */
#pragma once

#include "tools/tool.h"

/* Adds the stubs of the best `limit` matches, for a model to read, or says that there are none. */
void search_add_stubs(const struct toolset *tools, const char *query, uint64_t limit,
                      struct buffer *out);
