#include "testing.h"

#include "wire/mux.h"

#include <errno.h>
#include <stdlib.h>

/* One end of the stream, which notes what it is told. */
struct end {
    struct mux mux;
    struct buffer out, received;
    struct channel *accepted;
    int ends, closes, errnum;
};
#define scoped_end scoped(end_free) struct end

static void on_data(struct channel *channel, struct span bytes)
{
    struct end *end = channel->owner;
    buffer_add(&end->received, bytes);
}

static void on_end(struct channel *channel)
{
    struct end *end = channel->owner;
    end->ends++;
}

static void on_closed(struct channel *channel, int errnum)
{
    struct end *end = channel->owner;
    end->closes++;
    end->errnum = errnum;
}

static const struct channel_ops noting = {.data = on_data, .end = on_end, .closed = on_closed};

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    struct end *end = channel->owner = mux->owner;
    channel->ops = &noting;
    end->accepted = channel;
    return 0;
}

static int on_control(struct mux *mux, const struct frame *frame, struct error *err)
{
    return 0;
}

static void end_init(struct end *end, enum mux_side side)
{
    static const struct mux_ops ops = {.opened = on_opened, .control = on_control};
    *end = (struct end){0};
    mux_init(&end->mux, side, &end->out, &ops, end);
}

static void end_free(struct end *end)
{
    mux_finish(&end->mux);
    buffer_free(&end->out);
    buffer_free(&end->received);
}

static void deliver(struct end *from, struct end *to)
{
    struct error err;
    if (mux_receive(&to->mux, &from->out, &err) < 0)
        fail_test("%s", err.message);
}

/* Returns the guest's end of channel 1. The engine's is `engine->accepted`. */
static struct channel *connect_ends(struct end *engine, struct end *guest)
{
    end_init(engine, MUX_ENGINE);
    end_init(guest, MUX_GUEST);
    struct channel *channel =
        channel_open(&guest->mux, CHANNEL_REQUEST, span_of(""), &noting, guest);
    deliver(guest, engine);
    return channel;
}

static void a_frame_is_read_only_once_it_is_whole(void **state)
{
    scoped_buffer bytes = {0};
    frame_write(&bytes, &(struct frame){FRAME_DATA, 0x0102, span_of("hi")});
    assert_memory_equal(buffer_data(&bytes), "\2\0\0\0\2\1\0\0\2\0\0\0hi", 14);
    struct frame frame;
    struct error err;
    for (size_t length = 0; length <= bytes.length; length++) {
        struct span input = {buffer_data(&bytes), length};
        assert_int_equal(frame_read(&input, &frame, &err), length == bytes.length);
        assert_int_equal(input.length, length == bytes.length ? 0 : length);
    }
    assert_true(frame.channel == 0x0102 && span_equals(frame.payload, "hi"));
}

static void an_oversized_frame_is_refused_by_its_header(void **state)
{
    struct span input = BYTES("\2\0\0\0\1\0\0\0\1\0\2\0");
    struct error err;
    assert_int_equal(frame_read(&input, &(struct frame){0}, &err), -1);
    assert_contains(err.message, "131073 bytes is over the limit of 131072");
}

static void data_moves_only_as_it_is_consumed_and_the_end_comes_last(void **state)
{
    scoped_end engine;
    scoped_end guest;
    struct channel *channel = connect_ends(&engine, &guest);
    scoped_buffer sent = {0};
    for (uint32_t i = 0; sent.length < 3 * CHANNEL_WINDOW; i++)
        buffer_add_u32(&sent, i);
    channel_send(channel, buffer_span(&sent));
    channel_end(channel);
    for (size_t windows = 1; windows <= 3; windows++) {
        deliver(&engine, &guest);
        deliver(&guest, &engine);
        assert_int_equal(engine.received.length, windows * CHANNEL_WINDOW);
        assert_int_equal(engine.ends, windows == 3);
        channel_consumed(engine.accepted, CHANNEL_WINDOW);
    }
    assert_memory_equal(buffer_data(&engine.received), buffer_data(&sent), sent.length);
}

static void a_stalled_channel_holds_up_no_other(void **state)
{
    scoped_end engine;
    scoped_end guest;
    scoped_string flood = string_format("%*s", (int)(2 * CHANNEL_WINDOW), "");
    channel_send(connect_ends(&engine, &guest), span_of(flood));
    channel_send(channel_open(&guest.mux, CHANNEL_REQUEST, span_of(""), &noting, &guest),
                 span_of("next"));
    deliver(&guest, &engine);
    assert_string_equal(buffer_data(&engine.received) + CHANNEL_WINDOW, "next");
}

static void frames_on_their_way_to_a_closed_channel_are_dropped(void **state)
{
    scoped_end engine;
    scoped_end guest;
    channel_send(connect_ends(&engine, &guest), span_of("late"));
    channel_close(engine.accepted, ENOSPC);
    deliver(&guest, &engine);
    deliver(&engine, &guest);
    assert_true(engine.received.length == 0 && engine.closes == 0);
    assert_true(guest.closes == 1 && guest.errnum == ENOSPC);
}

static void a_close_with_a_made_up_errno_is_a_protocol_error(void **state)
{
    scoped_end engine;
    scoped_end guest;
    channel_close(connect_ends(&engine, &guest), -1);
    deliver(&guest, &engine);
    assert_int_equal(engine.errnum, EPROTO);
}

static void check_refused(const struct frame *frames, const char *cause)
{
    scoped_end engine;
    scoped_end guest;
    connect_ends(&engine, &guest);
    do
        frame_write(&guest.out, frames++);
    while (frames->type);
    struct error err;
    assert_int_equal(mux_receive(&engine.mux, &guest.out, &err), -1);
    assert_contains(err.message, cause);
    mux_finish(&engine.mux);
    assert_true(engine.closes == 1 && engine.errnum == ECONNRESET);
}

static void a_peer_that_breaks_a_rule_is_refused(void **state)
{
    scoped_string window = string_format("%*s", (int)CHANNEL_WINDOW, "");
    const struct span one = BYTES("\1\0\0\0"), none = {0};
    const struct {
        struct frame frames[3];
        const char *cause;
    } rows[] = {
        {{{0, 1, none}}, "unknown type 0"},
        {{{99, 0, none}}, "unknown type 99"},
        {{{FRAME_DATA, 0, one}}, "came on channel 0"},
        {{{FRAME_EXITED, 1, one}}, "came on channel 1"},
        {{{FRAME_OPEN, 1, one}}, "out of order"},
        {{{FRAME_OPEN, 2, one}}, "out of order"},
        {{{FRAME_OPEN, 5, one}}, "out of order"},
        {{{FRAME_OPEN, 3, BYTES("\1")}}, "no kind"},
        {{{FRAME_DATA, 2, one}}, "never opened"},
        {{{FRAME_CLOSE, UINT32_MAX, one}}, "never opened"},
        {{{FRAME_DATA, 1, span_of(window)}, {FRAME_DATA, 1, BYTES("x")}}, "more than its credit"},
        {{{FRAME_END, 1, none}, {FRAME_DATA, 1, one}}, "after its end"},
        {{{FRAME_END, 1, none}, {FRAME_END, 1, none}}, "after its end"},
        {{{FRAME_CREDIT, 1, one}}, "bytes that were not sent"},
        {{{FRAME_CREDIT, 1, none}}, "one number"},
        {{{FRAME_CLOSE, 1, BYTES("12345")}}, "one number"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        check_refused(rows[i].frames, rows[i].cause);
}

/* The sanitizers do the judging. */
static void no_order_of_frames_leaks_or_corrupts(void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 20000; round++) {
        scoped_end engine;
        scoped_end guest;
        connect_ends(&engine, &guest);
        channel_send(channel_open(&engine.mux, CHANNEL_STDIN, span_of(""), &noting, &engine),
                     span_of("abc"));
        for (int i = 0; i < 8; i++)
            frame_write_number(&guest.out, (uint32_t)(FRAME_OPEN + nrand48(seed) % FRAME_CLOSE),
                               (uint32_t)(1 + nrand48(seed) % 3), (uint32_t)(nrand48(seed) % 3));
        mux_receive(&engine.mux, &guest.out, &(struct error){0});
        mux_finish(&engine.mux);
        assert_in_range(engine.closes, 2, 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_read_only_once_it_is_whole),
        cmocka_unit_test(an_oversized_frame_is_refused_by_its_header),
        cmocka_unit_test(data_moves_only_as_it_is_consumed_and_the_end_comes_last),
        cmocka_unit_test(a_stalled_channel_holds_up_no_other),
        cmocka_unit_test(frames_on_their_way_to_a_closed_channel_are_dropped),
        cmocka_unit_test(a_close_with_a_made_up_errno_is_a_protocol_error),
        cmocka_unit_test(a_peer_that_breaks_a_rule_is_refused),
        cmocka_unit_test(no_order_of_frames_leaks_or_corrupts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
