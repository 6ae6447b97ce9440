#include "wire/frame.h"

#include <assert.h>
#include <endian.h>

void frame_write(struct buffer *out, const struct frame *frame)
{
    assert(frame->payload.length <= FRAME_PAYLOAD_MAX);
    buffer_add_u32(out, frame->type);
    buffer_add_u32(out, frame->channel);
    buffer_add_u32(out, (uint32_t)frame->payload.length);
    buffer_add(out, frame->payload);
}

void frame_write_number(struct buffer *out, uint32_t type, uint32_t channel, uint32_t number)
{
    number = htole32(number);
    frame_write(out, &(struct frame){type, channel, {(const char *)&number, sizeof number}});
}

int frame_read(struct span *input, struct frame *frame, struct error *err)
{
    struct span rest = *input;
    uint32_t length;
    if (!span_take_u32(&rest, &frame->type) || !span_take_u32(&rest, &frame->channel) ||
        !span_take_u32(&rest, &length))
        return 0;
    if (frame->type < FRAME_OPEN || frame->type > FRAME_EXITED)
        return fail(err, 0, "a frame has the unknown type %u", frame->type);
    if (length > FRAME_PAYLOAD_MAX)
        return fail(err, 0, "a frame of %u bytes is over the limit of %zu", length,
                    FRAME_PAYLOAD_MAX);
    if (rest.length < length)
        return 0;
    frame->payload = span_take(&rest, length);
    *input = rest;
    return 1;
}

int frame_number(const struct frame *frame, uint32_t *number, struct error *err)
{
    struct span payload = frame->payload;
    if (!span_take_u32(&payload, number) || payload.length)
        return fail(err, 0, "a frame of type %u must hold one number", frame->type);
    return 0;
}
