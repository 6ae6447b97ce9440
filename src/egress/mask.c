#include "egress/mask.h"

#include <string.h>
#include <sys/param.h>

static void blot_out(const struct strings *secrets, char *bytes, size_t length)
{
    for (size_t i = 0; i < secrets->count; i++) {
        struct span secret = span_of(secrets->items[i]);
        for (char *at = bytes;
             (at = memmem(at, length - (size_t)(at - bytes), secret.data, secret.length));
             at += secret.length)
            memset(at, '*', secret.length);
    }
}

/* The longest end of `bytes` that some secret starts with. */
static size_t doubtful_length(const struct strings *secrets, struct span bytes)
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

void mask_pass(struct mask *mask, struct span bytes, struct buffer *out)
{
    size_t length = mask->held.length + bytes.length;
    char *joined = buffer_reserve(out, length);
    memcpy(joined, buffer_data(&mask->held), mask->held.length);
    if (bytes.length)
        memcpy(joined + mask->held.length, bytes.data, bytes.length);
    buffer_free(&mask->held);
    blot_out(mask->secrets, joined, length);
    size_t doubtful =
        bytes.length ? doubtful_length(mask->secrets, (struct span){joined, length}) : 0;
    if (doubtful)
        buffer_add(&mask->held, (struct span){joined + length - doubtful, doubtful});
    buffer_commit(out, length - doubtful);
}

char *mask_text(const struct strings *secrets, struct span text)
{
    char *copy = span_copy(text);
    blot_out(secrets, copy, text.length);
    return copy;
}
