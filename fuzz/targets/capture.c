/* A byte that is the limit, and then a program's output. */
#include "harness.h"

#include "sandbox/run/capture.h"

static void keep(struct span input, size_t piece, struct buffer *kept)
{
    scoped(capture_free) struct capture capture = {0};
    capture.limit = input.length ? (unsigned char)span_take(&input, 1).data[0] : 0;
    for (struct span rest = input; rest.length;)
        capture_add(&capture, span_take(&rest, piece));
    uint64_t dropped = capture_finish(&capture);
    require(capture.kept.length <= capture.limit && !dropped == (input.length <= capture.limit));
    buffer_add(kept, span_take(&input, capture.cut_at));
    span_take(&input, dropped);
    buffer_add(kept, input);
    require(same_buffers(kept, &capture.kept));
}

void fuzz(struct span input)
{
    require_same_in_pieces(keep, input);
}
