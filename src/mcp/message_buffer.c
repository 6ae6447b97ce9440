#include "mcp/message_buffer.h"

#include <string.h>

static void reduce_to_scan(struct message_buffer *buffer)
{
    shallow_scan_add(&buffer->scan, buffer_span(&buffer->text));
    buffer_free(&buffer->text);
}

void message_buffer_add(struct message_buffer *buffer, struct span bytes)
{
    buffer->size += bytes.length;
    buffer_add(&buffer->text, bytes);
    if (buffer->size > buffer->limit)
        reduce_to_scan(buffer);
}

bool message_buffer_add_line(struct message_buffer *buffer, struct span *bytes)
{
    for (struct span line; span_split(bytes, '\n', &line);) {
        message_buffer_add(buffer, line);
        if (strspn(buffer_data(&buffer->text), " \t\r") < buffer->size)
            return true;
        message_buffer_free(buffer);
    }
    message_buffer_add(buffer, span_take(bytes, bytes->length));
    return false;
}

int message_buffer_parse(struct message_buffer *buffer, json_t **message, struct error *err)
{
    size_t size = buffer->size;
    buffer->size = 0;
    *message = size > buffer->limit ? NULL : value_parse(buffer_span(&buffer->text), err);
    if (*message) {
        buffer_free(&buffer->text);
        return 0;
    }
    reduce_to_scan(buffer);
    *message = shallow_scan_finish(&buffer->scan);
    if (size > buffer->limit)
        return fail_config(err, 0, "it is %zu bytes, over the limit of %zu", size, buffer->limit);
    return -1;
}

void message_buffer_dispatch(struct message_buffer *buffer, message_callback *take, void *owner)
{
    struct error err;
    scoped_json message = NULL;
    bool has_failed = message_buffer_parse(buffer, &message, &err) < 0;
    if (!json_is_array(message))
        take(owner, message, has_failed ? &err : NULL);
    for (size_t i = 0; i < json_array_size(message); i++)
        take(owner, json_array_get(message, i), has_failed ? &err : NULL);
}

void message_buffer_free(struct message_buffer *buffer)
{
    if (buffer->size > buffer->limit)
        json_decref(shallow_scan_finish(&buffer->scan));
    buffer_free(&buffer->text);
    buffer->size = 0;
}
