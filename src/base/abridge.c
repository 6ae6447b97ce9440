#include "base/abridge.h"

#include "base/text.h"

#include <ctype.h>

void abridge_add(struct buffer *out, struct span text, size_t most)
{
    while (text.length && isspace((unsigned char)text.data[0]))
        span_take(&text, 1);
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    if (text.length > most) {
        size_t head = text_whole_length((struct span){text.data, most / 2});
        buffer_add(out, span_take(&text, head));
        size_t left_out = span_take(&text, text.length - most / 2).length;
        while (text.length && text_is_continuation(text.data[0]))
            left_out += span_take(&text, 1).length;
        buffer_add_format(out, "[... %zu bytes ...]", left_out);
    }
    buffer_add(out, text);
}
