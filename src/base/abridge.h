/* Long text, cut down for a reader. */
#pragma once

#include "base/buffer.h"

/* Adds `text` trimmed, and with its middle left out if it has more than `most` bytes. */
void abridge_add(struct buffer *out, struct span text, size_t most);
