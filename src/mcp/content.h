/* What a program gets of the result of an MCP tool. */
#pragma once

#include "tools/tool.h"

/* Adds the structured content as JSON or, if there is none, the content blocks: one by itself,
 * and several as a list. A text block is its text, or the JSON map or list that the text spells.
 * For a result with isError, adds the text as a message. */
enum tool_outcome content_add_answer(const json_t *result, struct buffer *answer);
