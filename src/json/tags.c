#include "json/tags.h"

#include <string.h>

#define KEY_END "$cloche\":"

/* Within a string, a quote would have a backslash before it. */
static bool ends_with_key_start(struct span text)
{
    while (text.length && text.data[text.length - 1] == '$')
        text.length--;
    return text.length >= 2 && text.data[text.length - 1] == '"' &&
           (text.data[text.length - 2] == '{' || text.data[text.length - 2] == ',');
}

static void respell(struct span text, const char *key_end, struct buffer *out)
{
    for (const char *found; (found = memmem(text.data, text.length, KEY_END, strlen(KEY_END)));) {
        struct span before = span_take(&text, (size_t)(found - text.data));
        span_take(&text, strlen(KEY_END));
        buffer_add(out, before);
        buffer_add_text(out, ends_with_key_start(before) ? key_end : KEY_END);
    }
    buffer_add(out, text);
}

void tags_escape(struct span plain, struct buffer *out)
{
    respell(plain, "$" KEY_END, out);
}

void tags_unescape(struct span ours, struct buffer *out)
{
    respell(ours, &KEY_END[1], out);
}
