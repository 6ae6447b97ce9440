/* The regular expressions of JSON Schema, with a bound on the work that a subject can cause. */
#pragma once

#include "base/error.h"

/* Compiled patterns, by the address of their text. All zeros to begin with. */
struct patterns {
    struct pattern *first;
    long work;
};

enum pattern_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_INVALID,
    PATTERN_TOO_COSTLY,
};

/* Both are the content of JSON strings, and `pattern` outlives `patterns`. */
enum pattern_result pattern_search(struct patterns *patterns, const char *pattern,
                                   const char *subject);
void patterns_free(struct patterns *patterns);
