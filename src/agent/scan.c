#include "agent/scan.h"

#include <string.h>

#define WHITE_SPACE " \t\r\n"

static bool is_in(const char *set, char byte)
{
    return byte && strchr(set, byte);
}

bool scan_starts(struct span text, const char *prefix)
{
    return span_equals(span_take(&text, strlen(prefix)), prefix);
}

bool scan_ends(struct span text, const char *suffix)
{
    if (text.length > strlen(suffix))
        span_take(&text, text.length - strlen(suffix));
    return span_equals(text, suffix);
}

size_t scan_find(struct span text, const char *needle)
{
    const char *found = text.length ? memmem(text.data, text.length, needle, strlen(needle)) : NULL;
    return found ? (size_t)(found - text.data) : text.length;
}

static struct span take_run(struct span *text, const char *set, bool are_in_set)
{
    size_t length = 0;
    while (length < text->length && is_in(set, text->data[length]) == are_in_set)
        length++;
    return span_take(text, length);
}

struct span scan_while(struct span *text, const char *set)
{
    return take_run(text, set, true);
}

struct span scan_until(struct span *text, const char *set)
{
    return take_run(text, set, false);
}

bool scan_past(struct span *text, const char *needle)
{
    span_take(text, scan_find(*text, needle));
    return span_take(text, strlen(needle)).length;
}

struct span scan_line(struct span *text)
{
    struct span line = scan_until(text, "\n");
    span_take(text, 1);
    line.length -= scan_ends(line, "\r");
    return line;
}

struct span scan_trimmed(struct span text)
{
    scan_while(&text, WHITE_SPACE);
    while (text.length && is_in(WHITE_SPACE, text.data[text.length - 1]))
        text.length--;
    return text;
}
