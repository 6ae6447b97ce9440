#include "egress/gateway/secret_filter.h"

#include <string.h>
#include <sys/param.h>

/* Puts stars in `copy`, which stands for the first `length` of `bytes`. Secrets may overlap, so
 * they are looked for in the original. Returns how far past `length` the stars would go on. */
static size_t mask_secrets(const struct strings *secrets, struct span bytes, char *copy,
                           size_t length)
{
    size_t end = length;
    for (size_t i = 0; i < secrets->count; i++) {
        struct span secret = span_of(secrets->items[i]);
        for (size_t at = 0; at < length; at++) {
            const char *found =
                memmem(bytes.data + at, bytes.length - at, secret.data, secret.length);
            if (!found || (at = (size_t)(found - bytes.data)) >= length)
                break;
            memset(copy + at, '*', MIN(secret.length, length - at));
            end = MAX(end, at + secret.length);
        }
    }
    return end - length;
}

/* The longest end of `bytes` that some secret starts with. */
static size_t partial_match_length(const struct strings *secrets, struct span bytes)
{
    size_t longest = 0;
    for (size_t i = 0; i < secrets->count; i++) {
        const char *secret = secrets->items[i];
        for (size_t length = MIN(strlen(secret) - 1, bytes.length); length > longest; length--) {
            if (memcmp(bytes.data + bytes.length - length, secret, length) == 0)
                longest = length;
        }
    }
    return longest;
}

void secret_filter_pass(struct secret_filter *filter, struct span bytes, struct buffer *out)
{
    buffer_add(&filter->held, bytes);
    struct span joined = buffer_span(&filter->held);
    size_t length =
        joined.length - (bytes.length ? partial_match_length(filter->secrets, joined) : 0);
    size_t pending = MIN(filter->pending_stars, length);
    char *copy = memcpy(buffer_reserve(out, length), joined.data, length);
    memset(copy, '*', pending);
    size_t overhang = mask_secrets(filter->secrets, joined, copy, length);
    filter->pending_stars = MAX(filter->pending_stars - pending, overhang);
    buffer_commit(out, length);
    buffer_consume(&filter->held, length);
    if (!filter->held.length)
        secret_filter_reset(filter);
}

void secret_filter_reset(struct secret_filter *filter)
{
    buffer_free(&filter->held);
    filter->pending_stars = 0;
}

char *secret_filter_text(const struct strings *secrets, struct span text)
{
    char *copy = span_copy(text);
    mask_secrets(secrets, text, copy, text.length);
    return copy;
}
