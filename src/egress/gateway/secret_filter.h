/* Masks secrets in a stream of bytes, for servers that repeat what they were sent. Each byte of a
 * secret becomes a star, so lengths stay true. */
#pragma once

#include "base/buffer.h"

struct secret_filter {
    const struct strings *secrets; /* borrowed; none is empty */
    struct buffer held;            /* bytes that may be the start of a secret */
    size_t pending_stars; /* how many of `held` are the end of a secret that is partly masked */
};

/* Adds to `out` all that can be passed on. Empty `bytes` are the end, and leave nothing held. */
void secret_filter_pass(struct secret_filter *filter, struct span bytes, struct buffer *out);
/* Forgets what is held. */
void secret_filter_reset(struct secret_filter *filter);
/* For text that is whole. For free(). */
char *secret_filter_text(const struct strings *secrets, struct span text);
