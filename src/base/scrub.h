/* Takes credentials out of an error message, by their form and by the names that they go under. */
#pragma once

#include "base/buffer.h"

/* Adds `text` to `out`, with "[redacted]" for each credential. Takes linear time on any bytes. */
void scrub_secrets(struct span text, struct buffer *out);
