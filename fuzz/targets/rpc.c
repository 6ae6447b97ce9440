/* The input of `cloche rpc`. */
#include "harness.h"

#include "front/rpc/message.h"

static void write_again(struct message *message, struct buffer *out)
{
    size_t count = message_blob_count(message);
    struct span *blobs = memory_resize(NULL, count + 1, sizeof *blobs);
    require(message->blobs.length == (message->size > MESSAGE_BLOBS_MAX ? 0 : message->size));
    for (size_t i = 0; i < count; i++)
        blobs[i] = message_take_blob(message, i);
    require(!message->blobs.length);
    message_write(out, json_copy(message->header), blobs, count);
    free(blobs);
}

static void copy_messages(struct span input, size_t piece, struct buffer *out)
{
    scoped(message_reader_free) struct message_reader reader = {0};
    struct message message;
    struct error err;
    while (input.length) {
        buffer_add(&reader.input, span_take(&input, piece));
        for (int status; (status = message_next(&reader, &message, &err));) {
            if (status > 0)
                write_again(&message, out);
        }
    }
}

void fuzz(struct span input)
{
    scoped_buffer once = {0};
    scoped_buffer twice = {0};
    require_same_in_pieces(copy_messages, input);
    copy_messages(input, input.length, &once);
    copy_messages(buffer_span(&once), once.length, &twice);
    require(same_buffers(&once, &twice));
}
