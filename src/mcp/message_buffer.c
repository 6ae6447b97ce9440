#include "mcp/message_buffer.h"

#include <string.h>

static void reduce_to_outline(struct message_buffer *parcel)
{
    outline_add(&parcel->outline, buffer_span(&parcel->text));
    buffer_free(&parcel->text);
}

void message_buffer_add(struct message_buffer *parcel, struct span bytes)
{
    parcel->size += bytes.length;
    buffer_add(&parcel->text, bytes);
    if (parcel->size > parcel->limit)
        reduce_to_outline(parcel);
}

bool message_buffer_add_line(struct message_buffer *parcel, struct span *bytes)
{
    for (struct span line; span_split(bytes, '\n', &line);) {
        message_buffer_add(parcel, line);
        if (strspn(buffer_data(&parcel->text), " \t\r") < parcel->size)
            return true;
        message_buffer_free(parcel);
    }
    message_buffer_add(parcel, span_take(bytes, bytes->length));
    return false;
}

int message_buffer_open(struct message_buffer *parcel, json_t **message, struct error *err)
{
    size_t size = parcel->size;
    parcel->size = 0;
    *message = size > parcel->limit ? NULL : value_parse(buffer_span(&parcel->text), err);
    if (*message) {
        buffer_free(&parcel->text);
        return 0;
    }
    reduce_to_outline(parcel);
    *message = outline_finish(&parcel->outline);
    if (size > parcel->limit)
        return fail_config(err, 0, "it is %zu bytes, over the limit of %zu", size, parcel->limit);
    return -1;
}

void message_buffer_hand_out(struct message_buffer *parcel,
                             void (*take)(void *owner, json_t *message, const struct error *damage),
                             void *owner)
{
    struct error err;
    scoped_json message = NULL;
    bool is_damaged = message_buffer_open(parcel, &message, &err) < 0;
    if (!json_is_array(message))
        take(owner, message, is_damaged ? &err : NULL);
    for (size_t i = 0; i < json_array_size(message); i++)
        take(owner, json_array_get(message, i), is_damaged ? &err : NULL);
}

void message_buffer_free(struct message_buffer *parcel)
{
    if (parcel->size > parcel->limit)
        json_decref(outline_finish(&parcel->outline));
    buffer_free(&parcel->text);
    parcel->size = 0;
}
