#include "sandbox/capture.h"

#include "base/text.h"

#define CONTINUATIONS_MAX 3

void capture_add(struct capture *capture, struct span bytes)
{
    uint64_t head_limit = capture->limit / 2, tail_limit = capture->limit - head_limit;
    capture->total += bytes.length;
    buffer_add(&capture->kept, span_take(&bytes, head_limit - capture->kept.length));
    buffer_add(&capture->tail, bytes);
    if (capture->tail.length > tail_limit)
        buffer_consume(&capture->tail, capture->tail.length - tail_limit);
}

/* The length of `text` without a last character that lacks some of its bytes. */
static size_t whole_length(struct span text)
{
    for (size_t back = 1; back <= CONTINUATIONS_MAX && back <= text.length; back++) {
        struct span last = {text.data + text.length - back, back};
        if (!text_is_continuation(last.data[0]))
            return text_next(&last) < 0 ? text.length - back : text.length;
    }
    return text.length;
}

uint64_t capture_finish(struct capture *capture)
{
    struct span head = buffer_span(&capture->kept), tail = buffer_span(&capture->tail);
    if (capture->total > capture->limit) {
        head.length = whole_length(head);
        for (int i = 0; i < CONTINUATIONS_MAX && tail.length && text_is_continuation(*tail.data);
             i++)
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
