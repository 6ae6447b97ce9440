/* The regular expressions of JSON Schema, which are ECMAScript's with the "u" flag, with a bound on
 * the work that a subject can cause. */
#pragma once

#include "base/error.h"
#include "base/map.h"

/* Steps and characters passed over, for all the searches of one check. PCRE2's own match limit
 * starts afresh at each place in the subject, so alone it would allow quadratic time. */
#define PATTERN_WORK_MAX 200000000L

/* Compiled patterns, by the address of their text. All zeros to begin with. */
struct patterns {
    struct map compiled;
    long work;
};

enum pattern_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_INVALID,
    PATTERN_TOO_COSTLY,
};

/* Fails, with the pattern and the reason, if a search would give PATTERN_INVALID. */
int pattern_check(const char *pattern, struct error *err);
/* Both are the content of JSON strings, and `pattern` outlives `patterns`. */
enum pattern_result pattern_search(struct patterns *patterns, const char *pattern,
                                   const char *subject);
void patterns_free(struct patterns *patterns);
