/* Frames: three little-endian u32 (type, channel, payload length), then the payload. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "wire/protocol.h"

struct frame {
    uint32_t type;
    uint32_t channel;
    struct span payload;
};

void frame_write(struct buffer *out, const struct frame *frame);
void frame_write_number(struct buffer *out, uint32_t type, uint32_t channel, uint32_t number);

/* Removes one frame from the front of `input`. Returns 1, or 0 if it is not all there yet. */
int frame_read(struct span *input, struct frame *frame, struct error *err);
/* The payload of a frame that must hold one number and nothing else. */
int frame_number(const struct frame *frame, uint32_t *number, struct error *err);
