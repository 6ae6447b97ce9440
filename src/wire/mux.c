#include "wire/mux.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* Half a window, so that the peer can pass one frame on while the next is sent. */
#define DATA_MAX (CHANNEL_WINDOW / 2)
#define CREDIT_MIN (CHANNEL_WINDOW / 4)

static const struct channel_ops no_ops;

static void wrote(struct mux *mux)
{
    if (mux->ops->wrote)
        mux->ops->wrote(mux);
}

static void send_frame(struct mux *mux, enum frame_type type, uint32_t id, struct span payload)
{
    frame_write(mux->out, &(struct frame){type, id, payload});
    wrote(mux);
}

static void send_number(struct mux *mux, enum frame_type type, uint32_t id, uint32_t number)
{
    frame_write_number(mux->out, type, id, number);
    wrote(mux);
}

void mux_control(struct mux *mux, enum frame_type type, struct span payload)
{
    send_frame(mux, type, 0, payload);
}

void mux_control_number(struct mux *mux, enum frame_type type, uint32_t number)
{
    send_number(mux, type, 0, number);
}

static struct channel *channel_new(struct mux *mux, uint32_t *next_id)
{
    struct channel *channel = memory_new(sizeof *channel);
    *channel = (struct channel){
        .ops = &no_ops,
        .credit = CHANNEL_WINDOW,
        .mux = mux,
        .id = *next_id,
    };
    *next_id += 2;
    map_set(&mux->channels, map_key(channel->id), channel);
    return channel;
}

static void channel_free(struct channel *channel)
{
    map_remove(&channel->mux->channels, map_key(channel->id), channel);
    buffer_free(&channel->unsent);
    free(channel);
}

static void channel_lost(struct channel *channel, int errnum)
{
    if (channel->ops->closed)
        channel->ops->closed(channel, errnum);
    channel_free(channel);
}

struct channel *channel_open(struct mux *mux, enum channel_kind kind, struct span detail,
                             const struct channel_ops *ops, void *owner)
{
    struct channel *channel = channel_new(mux, &mux->next_id);
    channel->ops = ops;
    channel->owner = owner;
    scoped_buffer payload = {0};
    buffer_add_u32(&payload, kind);
    buffer_add(&payload, detail);
    send_frame(mux, FRAME_OPEN, channel->id, buffer_span(&payload));
    return channel;
}

/* Returns how many of the bytes went. */
static size_t send_within_credit(struct channel *channel, struct span bytes)
{
    size_t length = MIN(bytes.length, channel->credit);
    channel->credit -= length;
    for (bytes.length = length; bytes.length;)
        send_frame(channel->mux, FRAME_DATA, channel->id, span_take(&bytes, DATA_MAX));
    return length;
}

static void flush(struct channel *channel)
{
    buffer_consume(&channel->unsent, send_within_credit(channel, buffer_span(&channel->unsent)));
    if (channel->ending && !channel->sent_end && !channel->unsent.length) {
        channel->sent_end = true;
        send_frame(channel->mux, FRAME_END, channel->id, (struct span){0});
    }
}

void channel_send(struct channel *channel, struct span bytes)
{
    assert(!channel->ending);
    if (!channel->unsent.length)
        span_take(&bytes, send_within_credit(channel, bytes));
    buffer_add(&channel->unsent, bytes);
}

void channel_send_buffer(struct channel *channel, struct buffer *bytes)
{
    assert(!channel->ending && !channel->unsent.length);
    buffer_free(&channel->unsent);
    channel->unsent = *bytes;
    *bytes = (struct buffer){0};
    flush(channel);
}

void channel_end(struct channel *channel)
{
    channel->ending = true;
    flush(channel);
}

void channel_consumed(struct channel *channel, size_t length)
{
    assert(length <= channel->unconsumed);
    channel->unconsumed -= length;
    channel->uncredited += length;
    if (channel->uncredited >= CREDIT_MIN) {
        send_number(channel->mux, FRAME_CREDIT, channel->id, (uint32_t)channel->uncredited);
        channel->uncredited = 0;
    }
}

void channel_close(struct channel *channel, int errnum)
{
    send_number(channel->mux, FRAME_CLOSE, channel->id, (uint32_t)errnum);
    channel_free(channel);
}

static int receive_open(struct mux *mux, const struct frame *frame, struct error *err)
{
    struct span detail = frame->payload;
    uint32_t kind;
    if (frame->channel != mux->next_peer_id)
        return fail(err, 0, "channel %u was opened out of order", frame->channel);
    if (!span_take_u32(&detail, &kind))
        return fail(err, 0, "channel %u was opened with no kind", frame->channel);
    return mux->ops->opened(mux, channel_new(mux, &mux->next_peer_id), kind, detail, err);
}

static int receive_data(struct channel *channel, const struct frame *frame, struct error *err)
{
    if (channel->got_end)
        return fail(err, 0, "channel %u went on after its end", channel->id);
    if (frame->type == FRAME_END) {
        channel->got_end = true;
        if (channel->ops->end)
            channel->ops->end(channel);
        return 0;
    }
    /* It would cost no credit, so nothing would bound what such frames cause. */
    if (!frame->payload.length)
        return fail(err, 0, "channel %u sent an empty frame", channel->id);
    if (frame->payload.length > CHANNEL_WINDOW - channel->unconsumed - channel->uncredited)
        return fail(err, 0, "channel %u sent more than its credit", channel->id);
    channel->unconsumed += frame->payload.length;
    if (channel->ops->data)
        channel->ops->data(channel, frame->payload);
    return 0;
}

static int receive_credit(struct channel *channel, uint32_t credit, struct error *err)
{
    if (!credit)
        return fail(err, 0, "channel %u sent an empty frame", channel->id);
    if (credit > CHANNEL_WINDOW - channel->credit)
        return fail(err, 0, "channel %u gave credit for bytes that were not sent", channel->id);
    channel->credit += credit;
    flush(channel);
    if (!channel->unsent.length && channel->ops->drained)
        channel->ops->drained(channel);
    return 0;
}

static int receive_frame(struct mux *mux, const struct frame *frame, struct error *err)
{
    if ((frame->type >= FRAME_START) != (frame->channel == 0))
        return fail(err, 0, "a frame of type %u came on channel %u", frame->type, frame->channel);
    if (frame->channel == 0)
        return mux->ops->control(mux, frame, err);
    if (frame->type == FRAME_OPEN)
        return receive_open(mux, frame, err);

    bool ours = frame->channel % 2 == mux->next_id % 2;
    if (frame->channel >= (ours ? mux->next_id : mux->next_peer_id))
        return fail(err, 0, "channel %u was never opened", frame->channel);
    struct channel *channel = map_get(&mux->channels, map_key(frame->channel));
    if (!channel)
        return 0;
    if (frame->type == FRAME_DATA || frame->type == FRAME_END)
        return receive_data(channel, frame, err);

    uint32_t number;
    if (frame_number(frame, &number, err) < 0)
        return -1;
    if (frame->type == FRAME_CREDIT)
        return receive_credit(channel, number, err);
    channel_lost(channel, number < 4096 ? (int)number : EPROTO);
    return 0;
}

int mux_receive_one(struct mux *mux, struct buffer *input, struct error *err)
{
    struct span rest = buffer_span(input);
    struct frame frame;
    int found = frame_read(&rest, &frame, err);
    if (found > 0 && receive_frame(mux, &frame, err) < 0)
        return -1;
    buffer_consume(input, input->length - rest.length);
    return found;
}

int mux_receive(struct mux *mux, struct buffer *input, struct error *err)
{
    int found;
    while ((found = mux_receive_one(mux, input, err)) > 0)
        continue;
    return found;
}

void mux_init(struct mux *mux, enum mux_side side, struct buffer *out, const struct mux_ops *ops,
              void *owner)
{
    *mux = (struct mux){
        .ops = ops,
        .owner = owner,
        .out = out,
        .next_id = side == MUX_ENGINE ? 2 : 1,
        .next_peer_id = side == MUX_ENGINE ? 1 : 2,
    };
}

void mux_finish(struct mux *mux)
{
    for (struct channel *channel; (channel = map_any(&mux->channels));)
        channel_lost(channel, ECONNRESET);
}
