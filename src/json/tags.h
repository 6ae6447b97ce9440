/* Between plain JSON and ours, where a real key spelled like the tag "$cloche" has one more "$"
 * (docs/reference/tools.md). Both take text with no spaces between its tokens, as value_dump writes
 * it. */
#pragma once

#include "base/buffer.h"

void tags_escape(struct span plain, struct buffer *out);
/* `ours` holds no tagged value. */
void tags_unescape(struct span ours, struct buffer *out);
