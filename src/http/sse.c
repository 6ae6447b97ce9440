#include "http/sse.h"

#include <stdlib.h>
#include <string.h>

#define LINE_BYTES KIB
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* The value, if the line is that field. */
static const char *field(const struct sse_parser *events, const char *start)
{
    const char *line = buffer_data(&events->line);
    if (strncmp(line, start, strlen(start)) != 0)
        return NULL;
    return line + strlen(start) + (line[strlen(start)] == ' ');
}

/* Returns whether the line was blank, and so ended an event with data. */
static bool end_line(struct sse_parser *events)
{
    bool is_blank = !events->line.length;
    const char *id = field(events, "id:"), *retry = field(events, "retry:");
    if (id)
        string_replace(&events->id, string_copy(id));
    /* Only now, or a stream that was cut off within an event would be resumed after it. */
    if (is_blank && events->id) {
        string_replace(&events->last_id, events->id[0] ? string_copy(events->id) : NULL);
        string_replace(&events->id, NULL);
    }
    events->has_begun = true;
    if (retry)
        events->retry_ms = strtoull(retry, NULL, 10);
    buffer_consume(&events->line, events->line.length);
    /* The data is JSON, so the newlines between its lines can be spaces. */
    message_buffer_add(&events->data, span_of(events->is_in_data ? " " : ""));
    events->is_in_data = false;
    return is_blank && message_buffer_add_line(&events->data, &(struct span){"\n", 1});
}

static struct span take_rest_of_line(struct span *bytes)
{
    size_t length = 0;
    while (length < bytes->length && bytes->data[length] != '\r' && bytes->data[length] != '\n')
        length++;
    return span_take(bytes, length);
}

static void add_to_line(struct sse_parser *events, struct span byte)
{
    buffer_add(&events->line, byte);
    if (!events->has_begun && span_equals(buffer_span(&events->line), BYTE_ORDER_MARK)) {
        buffer_consume(&events->line, events->line.length);
        events->has_begun = true;
    }
    events->is_in_data = span_equals(buffer_span(&events->line), "data:");
}

bool sse_parser_next(struct sse_parser *events, struct span *bytes)
{
    while (bytes->length) {
        char byte = bytes->data[0];
        bool completes_crlf = events->is_after_return && byte == '\n';
        events->is_after_return = byte == '\r';
        if (byte == '\r' || byte == '\n') {
            span_take(bytes, 1);
            if (!completes_crlf && end_line(events))
                return true;
        } else if (events->is_in_data) {
            message_buffer_add(&events->data, take_rest_of_line(bytes));
        } else if (events->line.length < LINE_BYTES) {
            add_to_line(events, span_take(bytes, 1));
        } else {
            take_rest_of_line(bytes);
        }
    }
    return false;
}

void sse_parser_restart(struct sse_parser *events)
{
    message_buffer_free(&events->data);
    buffer_free(&events->line);
    string_replace(&events->id, NULL);
    events->has_begun = events->is_in_data = events->is_after_return = false;
}

void sse_parser_free(struct sse_parser *events)
{
    sse_parser_restart(events);
    string_replace(&events->last_id, NULL);
}
