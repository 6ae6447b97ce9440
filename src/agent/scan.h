/* Steps for reading text that may hold any bytes. What they take is removed from its front. */
#pragma once

#include "base/buffer.h"

bool scan_starts(struct span text, const char *prefix);
bool scan_ends(struct span text, const char *suffix);
/* Where `needle` first is, or the length of `text`. */
size_t scan_find(struct span text, const char *needle);

/* These two take the bytes that are, or are not, in `set`. */
struct span scan_while(struct span *text, const char *set);
struct span scan_until(struct span *text, const char *set);
/* Takes all up to the end of `needle`. If it is not there, takes everything and returns false. */
bool scan_past(struct span *text, const char *needle);
/* Takes a line, and returns it without its LF or CRLF. */
struct span scan_line(struct span *text);

/* Without the white space at either end. */
struct span scan_trimmed(struct span text);
