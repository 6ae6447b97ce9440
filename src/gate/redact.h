/* Keeps secret arguments out of all that is shown or recorded. The tool still gets them. */
#pragma once

#include "json/value.h"

#define REDACTED "[redacted]"

struct redactor {
    const struct strings *globs; /* of argument names, at any depth and in any case */
    struct strings secrets;      /* the strings that have been hidden so far */
    bool has_met_placeholder;    /* one of them was REDACTED already */
};

/* A copy of `args` to show. It shares with `args` what it leaves alone. */
json_t *redact_args(struct redactor *redactor, json_t *args);
/* Adds the secrets that another redactor has hidden. */
void redactor_learn(struct redactor *redactor, const struct strings *secrets);
/* The program's source, or a message, as a JSON string without the secrets seen so far.
 * What lies past `limit` bytes is only counted. */
json_t *redact_text(const struct redactor *redactor, struct span text, size_t limit);
/* Puts back in `edited` each secret that a reviewer left as it was shown. */
void redact_restore(const struct redactor *redactor, json_t *edited, const json_t *original);
void redactor_free(struct redactor *redactor);
