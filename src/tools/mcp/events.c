#include "tools/mcp/events.h"

#include <stdlib.h>
#include <string.h>

#define LINE_BYTES KIB

/* The value, if the line is that field. */
static const char *field(const struct events *events, const char *start)
{
    const char *line = buffer_data(&events->line);
    if (strncmp(line, start, strlen(start)) != 0)
        return NULL;
    return line + strlen(start) + (line[strlen(start)] == ' ');
}

/* Returns whether the line was blank, and so ended an event with data. */
static bool end_line(struct events *events)
{
    bool is_blank = !events->line.length;
    const char *id = field(events, "id:"), *retry = field(events, "retry:");
    if (id)
        string_replace(&events->last_id, id[0] ? string_copy(id) : NULL);
    if (retry)
        events->retry_ms = strtoull(retry, NULL, 10);
    buffer_consume(&events->line, events->line.length);
    /* The data is JSON, so the newlines between its lines can be spaces. */
    parcel_add(&events->data, span_of(events->is_in_data ? " " : ""));
    events->is_in_data = false;
    return is_blank && parcel_add_line(&events->data, &(struct span){"\n", 1});
}

static struct span take_rest_of_line(struct span *bytes)
{
    size_t length = 0;
    while (length < bytes->length && bytes->data[length] != '\r' && bytes->data[length] != '\n')
        length++;
    return span_take(bytes, length);
}

bool events_next(struct events *events, struct span *bytes)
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
            parcel_add(&events->data, take_rest_of_line(bytes));
        } else if (events->line.length < LINE_BYTES) {
            buffer_add(&events->line, span_take(bytes, 1));
            events->is_in_data = span_equals(buffer_span(&events->line), "data:");
        } else {
            take_rest_of_line(bytes);
        }
    }
    return false;
}

void events_restart(struct events *events)
{
    parcel_free(&events->data);
    buffer_free(&events->line);
    events->is_in_data = events->is_after_return = false;
}

void events_free(struct events *events)
{
    events_restart(events);
    string_replace(&events->last_id, NULL);
}
