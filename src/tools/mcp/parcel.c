#include "tools/mcp/parcel.h"

#include <string.h>

static void reduce_to_outline(struct parcel *parcel)
{
    outline_add(&parcel->outline, buffer_span(&parcel->text));
    buffer_free(&parcel->text);
}

void parcel_add(struct parcel *parcel, struct span bytes)
{
    parcel->size += bytes.length;
    buffer_add(&parcel->text, bytes);
    if (parcel->size > parcel->limit)
        reduce_to_outline(parcel);
}

bool parcel_add_line(struct parcel *parcel, struct span *bytes)
{
    for (struct span line; span_split(bytes, '\n', &line);) {
        parcel_add(parcel, line);
        if (strspn(buffer_data(&parcel->text), " \t\r") < parcel->size)
            return true;
        parcel_free(parcel);
    }
    parcel_add(parcel, span_take(bytes, bytes->length));
    return false;
}

int parcel_open(struct parcel *parcel, json_t **message, struct error *err)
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

void parcel_hand_out(struct parcel *parcel,
                     void (*take)(void *owner, json_t *message, const struct error *damage),
                     void *owner)
{
    struct error err;
    scoped_json message = NULL;
    bool is_damaged = parcel_open(parcel, &message, &err) < 0;
    if (!json_is_array(message))
        take(owner, message, is_damaged ? &err : NULL);
    for (size_t i = 0; i < json_array_size(message); i++)
        take(owner, json_array_get(message, i), is_damaged ? &err : NULL);
}

void parcel_free(struct parcel *parcel)
{
    if (parcel->size > parcel->limit)
        json_decref(outline_finish(&parcel->outline));
    buffer_free(&parcel->text);
    parcel->size = 0;
}
