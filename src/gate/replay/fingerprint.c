#include "gate/replay/fingerprint.h"

#include <stdlib.h>
#include <string.h>

struct digest fingerprint_digest(const char *tool, const json_t *args)
{
    scoped_buffer text = {0};
    buffer_add(&text, (struct span){tool, strlen(tool) + 1});
    canonical_add(args, &text);
    return digest_of(buffer_span(&text));
}

bool fingerprint_is_whole(struct fingerprint fingerprint)
{
    return (fingerprint.form & FINGERPRINT_KIND) <= FINGERPRINT_BOUND;
}

static bool has(const struct fingerprints *set, unsigned form, struct digest digest)
{
    for (size_t i = 0; i < set->count; i++) {
        if (!((set->items[i].form ^ form) & FINGERPRINT_KIND) &&
            digest_equals(set->items[i].digest, digest))
            return true;
    }
    return false;
}

void fingerprints_add(struct fingerprints *set, unsigned form, struct digest digest)
{
    if (set->count == FINGERPRINTS_MAX || has(set, form, digest))
        return;
    set->items = memory_resize(set->items, set->count + 1, sizeof *set->items);
    set->items[set->count++] = (struct fingerprint){(unsigned char)form, digest};
}

void fingerprints_add_all(struct fingerprints *set, const struct fingerprints *more, unsigned flags)
{
    for (size_t i = 0; i < more->count; i++)
        fingerprints_add(set, more->items[i].form | flags, more->items[i].digest);
}

const struct fingerprint *fingerprints_first(const struct fingerprints *set, unsigned kind)
{
    for (size_t i = 0; i < set->count; i++) {
        if ((set->items[i].form & (FINGERPRINT_KIND | FINGERPRINT_REDACTED)) == kind)
            return &set->items[i];
    }
    return NULL;
}

bool fingerprints_agree(const struct fingerprints *call, const struct fingerprints *earlier)
{
    for (size_t i = 0; i < call->count; i++) {
        const struct fingerprint *own = &call->items[i];
        if (!(own->form & FINGERPRINT_REDACTED) && fingerprint_is_whole(*own) &&
            has(earlier, own->form, own->digest))
            return true;
    }
    return false;
}

void fingerprints_free(struct fingerprints *set)
{
    free(set->items);
    *set = (struct fingerprints){0};
}
