/* Translates ECMAScript's regular expressions, as the "u" flag reads them, into PCRE2's.
 *
 * What ECMAScript would refuse is taken only if it has one meaning wherever it is allowed, as
 * "(?i)" and "\A" have in Python and Go. What PCRE2 would match differently is refused. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `pattern` is the content of a JSON string. The result is ASCII, and needs PCRE2_UTF,
 * PCRE2_MATCH_UNSET_BACKREF and PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES. */
int pattern_translate(const char *pattern, struct buffer *out, struct error *err);
