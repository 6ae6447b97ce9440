/* The digests by which a call is known again. One call has several, since a repair may send its
 * arguments as the program first did, as they were bound, as they were edited, or as a prompt
 * showed them. */
#pragma once

#include "json/canonical.h"

enum {
    FINGERPRINT_GIVEN, /* of the arguments before they were bound */
    FINGERPRINT_BOUND,
    FINGERPRINT_KEY,      /* of the bound arguments that the tool's key names */
    FINGERPRINT_LIKENESS, /* with no key, of the one argument that most likely stands for one */
    FINGERPRINT_KIND = 3,
    /* Flags. */
    FINGERPRINT_EDITED = 4,   /* by a hook or a reviewer */
    FINGERPRINT_REDACTED = 8, /* so it fits calls with other secrets too */
};

struct fingerprint {
    unsigned char form;
    struct digest digest;
};

#define FINGERPRINTS_MAX 64

/* All zeros is an empty set. They stay in the order in which they came. */
struct fingerprints {
    struct fingerprint *items;
    size_t count;
};

struct digest fingerprint_digest(const char *tool, const json_t *args);
/* Whether it is of all the arguments. */
bool fingerprint_is_whole(struct fingerprint fingerprint);
/* Does nothing if the set has it already, edited or not, or is full. */
void fingerprints_add(struct fingerprints *set, unsigned form, struct digest digest);
void fingerprints_add_all(struct fingerprints *set, const struct fingerprints *more,
                          unsigned flags);
/* The first of that kind that is not redacted, or NULL. */
const struct fingerprint *fingerprints_first(const struct fingerprints *set, unsigned kind);
/* Whether a call has the arguments of an earlier one, in any of that one's forms. */
bool fingerprints_agree(const struct fingerprints *call, const struct fingerprints *earlier);
void fingerprints_free(struct fingerprints *set);
