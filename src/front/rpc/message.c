#include "front/rpc/message.h"

#include "json/read.h"

#include <string.h>
#include <sys/param.h>

#define BLOB_SIZE_MAX (1ULL << 40)

static int read_header(struct span line, struct message *message, struct error *err)
{
    scoped_json header = value_parse(line, err);
    if (!header || read_type(header, VALUE_OBJECT, err) < 0 ||
        read_member_type(header, "blobs", VALUE_ARRAY, err) < 0)
        return -1;
    uint64_t total = 0;
    const json_t *size;
    size_t i;
    json_array_foreach (json_object_get(header, "blobs"), i, size) {
        if (!json_is_integer(size) || (uint64_t)json_integer_value(size) > BLOB_SIZE_MAX)
            return read_refuse(size, "the size of a blob", err);
        total += (uint64_t)json_integer_value(size);
    }
    *message = (struct message){.header = json_incref(header), .size = total};
    return 0;
}

/* Returns 1 once there is a current message. */
static int next_header(struct message_reader *reader, struct error *err)
{
    struct buffer *input = &reader->input;
    const char *data = buffer_data(input);
    const char *end = memchr(data + reader->searched, '\n', input->length - reader->searched);
    size_t length = end ? (size_t)(end - data) : input->length;
    bool was_skipping = reader->skipping_line, too_long = length > MESSAGE_LINE_MAX;
    if (!end && !too_long && !was_skipping) {
        reader->searched = length;
        return 0;
    }
    int status = 0;
    if (too_long && !was_skipping)
        status = fail_config(err, 0, "a line is over the limit of %zu bytes", MESSAGE_LINE_MAX);
    else if (!was_skipping)
        status = read_header((struct span){data, length}, &reader->current, err) < 0 ? -1 : 1;
    buffer_consume(input, length + (end != NULL));
    reader->searched = 0;
    reader->skipping_line = !end;
    return status == 0 && end ? next_header(reader, err) : status;
}

static void drop_delivered(struct message_reader *reader)
{
    if (reader->delivered) {
        reader->skipping = reader->current.size;
        json_decref(reader->current.header);
        reader->current.header = NULL;
        reader->delivered = false;
    }
    size_t skipped = MIN(reader->skipping, reader->input.length);
    buffer_consume(&reader->input, skipped);
    reader->skipping -= skipped;
}

int message_next(struct message_reader *reader, struct message *message, struct error *err)
{
    drop_delivered(reader);
    int status = reader->current.header ? 1 : next_header(reader, err);
    if (status <= 0)
        return status;
    size_t wanted = reader->current.size > MESSAGE_BLOBS_MAX ? 0 : reader->current.size;
    if (reader->input.length < wanted)
        return 0;
    *message = reader->current;
    message->blobs = (struct span){buffer_data(&reader->input), wanted};
    reader->delivered = true;
    return 1;
}

void message_reader_free(struct message_reader *reader)
{
    json_decref(reader->current.header);
    buffer_free(&reader->input);
    *reader = (struct message_reader){0};
}

size_t message_blob_count(const struct message *message)
{
    return json_array_size(json_object_get(message->header, "blobs"));
}

struct span message_take_blob(struct message *message, size_t index)
{
    const json_t *size = json_array_get(json_object_get(message->header, "blobs"), index);
    return span_take(&message->blobs, (size_t)json_integer_value(size));
}

void message_write(struct buffer *out, json_t *header, const struct span *blobs, size_t count)
{
    scoped_json owned = header;
    if (count) {
        json_t *sizes = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(sizes, json_integer((json_int_t)blobs[i].length));
        json_object_set_new(owned, "blobs", sizes);
    }
    value_dump(owned, out);
    buffer_add_byte(out, '\n');
    for (size_t i = 0; i < count; i++)
        buffer_add(out, blobs[i]);
}
