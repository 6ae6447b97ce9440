/* Shared by the files that translate a pattern. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum pattern_flag {
    PATTERN_CASELESS = 1,
    PATTERN_MULTILINE = 2,
    PATTERN_DOT_ALL = 4,
    PATTERN_VERBOSE = 8,
};

struct pattern_reader {
    struct span rest;
    struct buffer *out;
    struct error *err;
    unsigned flags;
    size_t caseless_characters; /* in ranges, each of which PCRE2 visits as it compiles */
    bool has_unclear_class;     /* one that other dialects would close at a later "]" */
};

/* syntax.c: `pattern` is the content of a JSON string. The result is ASCII, and needs PCRE2_UTF,
 * PCRE2_MATCH_UNSET_BACKREF and PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES. */
int pattern_translate(const char *pattern, struct buffer *out, struct error *err);

/* characters.c */
bool pattern_is_next(const struct pattern_reader *reader, const char *set);
/* Removes `text` if it comes next. */
bool pattern_take(struct pattern_reader *reader, const char *text);
/* Removes from `least` to `most` digits, or returns false and removes none. */
bool pattern_take_number(struct pattern_reader *reader, unsigned base, size_t least, size_t most,
                         uint32_t *number);
/* Removes a character, or an escape that stands for one. Returns it, or -1. */
int32_t pattern_take_character(struct pattern_reader *reader);
/* Translates what matches one character: a literal, an escape, a class or a dot. */
int pattern_translate_character(struct pattern_reader *reader);

/* properties.c: adds what `\p{name}` is within one of PCRE2's classes. */
int pattern_add_property(struct span name, bool is_negated, struct buffer *out, struct error *err);

#define PATTERN_WITHIN_LINE "[^\\n\\r\\x{2028}\\x{2029}]"
