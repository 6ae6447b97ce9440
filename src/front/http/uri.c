#include "front/http/uri.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_well_escaped(const char *text)
{
    for (; (text = strchr(text, '%')); text++) {
        if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]) ||
            strncmp(text, "%00", 3) == 0)
            return false;
    }
    return true;
}

/* `plus` is what a plus sign stands for. */
static char *decode(struct span text, char plus)
{
    scoped_buffer decoded = {0};
    while (text.length) {
        char byte = span_take(&text, 1).data[0];
        if (byte == '%') {
            scoped_string digits = span_copy(span_take(&text, 2));
            byte = (char)strtol(digits, NULL, 16);
        } else if (byte == '+') {
            byte = plus;
        }
        buffer_add_byte(&decoded, byte);
    }
    return string_copy(buffer_data(&decoded));
}

static struct span take_until(struct span *text, char separator)
{
    struct span part;
    return span_split(text, separator, &part) ? part : span_take(text, text->length);
}

struct uri uri_parse(const char *text)
{
    struct uri uri = {.query = "", .is_valid = text[0] == '/' && is_well_escaped(text)};
    if (!uri.is_valid)
        return uri;
    struct span rest = span_of(text + 1), path = take_until(&rest, '?'), segment;
    uri.query = rest.length ? rest.data : "";
    if (strncmp(text, "/t/", 3) == 0) {
        take_until(&path, '/');
        uri.token = decode(take_until(&path, '/'), '+');
    }
    while (span_split(&path, '/', &segment))
        strings_add(&uri.segments, decode(segment, '+'));
    strings_add(&uri.segments, decode(path, '+'));
    return uri;
}

void uri_free(struct uri *uri)
{
    free(uri->token);
    strings_free(&uri->segments);
}

char *uri_parameter(const char *query, const char *name)
{
    for (struct span rest = span_of(query); rest.length;) {
        struct span value = take_until(&rest, '&');
        if (span_equals(take_until(&value, '='), name))
            return decode(value, ' ');
    }
    return NULL;
}
