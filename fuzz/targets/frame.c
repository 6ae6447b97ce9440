/* A stream of frames. */
#include "harness.h"

#include "wire/frame.h"

void fuzz(struct span input)
{
    scoped_buffer written = {0};
    struct span rest = input;
    struct frame frame;
    struct error err;
    while (frame_read(&rest, &frame, &err) > 0) {
        uint32_t number;
        require(frame.type >= FRAME_OPEN && frame.type <= FRAME_EXITED);
        if (frame_number(&frame, &number, &err) == 0)
            frame_write_number(&written, frame.type, frame.channel, number);
        else
            frame_write(&written, &frame);
    }
    buffer_add(&written, rest);
    require(same(buffer_span(&written), input));
}
