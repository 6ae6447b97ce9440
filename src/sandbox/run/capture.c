#include "sandbox/run/capture.h"

#include "base/text.h"

void capture_add(struct capture *capture, struct span bytes)
{
    uint64_t head_limit = capture->limit / 2, tail_limit = capture->limit - head_limit;
    capture->total += bytes.length;
    buffer_add(&capture->kept, span_take(&bytes, head_limit - capture->kept.length));
    buffer_add(&capture->tail, bytes);
    if (capture->tail.length > tail_limit)
        buffer_consume(&capture->tail, capture->tail.length - tail_limit);
}

uint64_t capture_finish(struct capture *capture)
{
    struct span head = buffer_span(&capture->kept), tail = buffer_span(&capture->tail);
    if (capture->total > capture->limit) {
        head.length = text_whole_length(head);
        for (int i = 0;
             i < TEXT_CONTINUATIONS_MAX && tail.length && text_is_continuation(*tail.data); i++)
            span_take(&tail, 1);
    }
    struct buffer joined = {0};
    buffer_add(&joined, head);
    buffer_add(&joined, tail);
    capture_free(capture);
    capture->kept = joined;
    capture->cut_at = head.length;
    return capture->total - joined.length;
}

void capture_free(struct capture *capture)
{
    buffer_free(&capture->kept);
    buffer_free(&capture->tail);
}
