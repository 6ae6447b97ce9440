/* What a peer sends to one end of a mux. The kind of a channel says how its owner behaves. */
#include "harness.h"

#include "wire/mux.h"

#include <sys/param.h>

#define OPEN_MAX 8

enum habit {
    CONSUMES = 1,
    CLOSES_AT_DATA = 2,
    CLOSES_AT_END = 4,
    CLOSES_WHEN_DRAINED = 8,
    SENDS_MUCH = 16,
    ENDS = 32,
    IS_BEHIND = 64, /* so that a short input can fill its window */
};

struct endpoint {
    struct mux mux;
    struct buffer *transcript;
    uint32_t habits[OPEN_MAX];
    size_t opened;
};

static bool has(const struct channel *channel, enum habit habit)
{
    return *(const uint32_t *)channel->owner & habit;
}

static void note(struct channel *channel, const char *event, enum habit closes)
{
    struct endpoint *endpoint = channel->mux->owner;
    require(channel->credit <= CHANNEL_WINDOW && channel->unconsumed <= CHANNEL_WINDOW);
    buffer_add_text(endpoint->transcript, event);
    buffer_add_u32(endpoint->transcript, channel->id);
    if (has(channel, closes))
        channel_close(channel, 0);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct endpoint *endpoint = channel->mux->owner;
    require(!channel->got_end);
    buffer_add(endpoint->transcript, bytes);
    if (has(channel, CONSUMES))
        channel_consumed(channel, channel->unconsumed);
    note(channel, "data", CLOSES_AT_DATA);
}

static void on_end(struct channel *channel)
{
    note(channel, "end", CLOSES_AT_END);
}

static void on_drained(struct channel *channel)
{
    require(!channel->unsent.length);
    note(channel, "drained", CLOSES_WHEN_DRAINED);
}

static void on_closed(struct channel *channel, int errnum)
{
    require(errnum >= 0 && errnum < 4096);
    note(channel, "closed", 0);
}

static const struct channel_ops ops = {on_data, on_end, on_drained, on_closed};

static void adopt(struct endpoint *endpoint, struct channel *channel, uint32_t habits)
{
    static const char much[CHANNEL_WINDOW + 100];
    endpoint->habits[endpoint->opened] = habits;
    channel->owner = &endpoint->habits[endpoint->opened++];
    channel->ops = &ops;
    channel->unconsumed = has(channel, IS_BEHIND) ? CHANNEL_WINDOW - 8 : 0;
    channel_send(channel, (struct span){much, has(channel, SENDS_MUCH) ? sizeof much : 10});
    if (has(channel, ENDS))
        channel_end(channel);
}

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    struct endpoint *endpoint = mux->owner;
    buffer_add(endpoint->transcript, detail);
    if (endpoint->opened == OPEN_MAX)
        return fail(err, 0, "too many");
    adopt(endpoint, channel, kind);
    return 0;
}

static int on_control(struct mux *mux, const struct frame *frame, struct error *err)
{
    require(frame->channel == 0 && frame->type >= FRAME_START);
    mux_control(mux, frame->type, frame->payload);
    return 0;
}

/* Whatever it is told, what a mux says is whole frames. */
static void note_frames(struct span said, struct buffer *transcript)
{
    struct frame frame;
    struct error err;
    while (said.length) {
        require(frame_read(&said, &frame, &err) == 1);
        frame.payload.length = MIN(frame.payload.length, 16);
        frame_write(transcript, &frame);
    }
}

static void receive(struct span input, size_t piece, struct buffer *transcript)
{
    static const struct mux_ops mux_ops = {on_opened, on_control, NULL};
    struct endpoint endpoint = {.transcript = transcript};
    scoped_buffer in = {0};
    scoped_buffer out = {0};
    struct error err = {0};
    bool is_guest = input.length && span_take(&input, 1).data[0] & 1;
    mux_init(&endpoint.mux, is_guest ? MUX_GUEST : MUX_ENGINE, &out, &mux_ops, &endpoint);
    adopt(&endpoint, channel_open(&endpoint.mux, CHANNEL_STDIN, span_of(""), &ops, NULL), CONSUMES);
    do
        buffer_add(&in, span_take(&input, piece));
    while (mux_receive(&endpoint.mux, &in, &err) == 0 && input.length);
    buffer_add_text(transcript, err.message);
    mux_finish(&endpoint.mux);
    note_frames(buffer_span(&out), transcript);
}

void fuzz(struct span input)
{
    require_same_in_pieces(receive, input);
}
