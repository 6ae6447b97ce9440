/* Many flow-controlled channels on one byte stream. The same code runs at both ends, does no I/O,
 * and trusts nothing that its peer says.
 *
 * The engine's channels have even ids and the guest's odd ones. Ids are never used twice, so either
 * side may close a channel alone, and frames that were already on their way to it are dropped. */
#pragma once

#include "base/map.h"
#include "wire/frame.h"

struct channel;

/* Any of these may be NULL, and any may close the channel. */
struct channel_ops {
    /* The peer gets no credit for these bytes until channel_consumed. */
    void (*data)(struct channel *channel, struct span bytes);
    void (*end)(struct channel *channel);
    /* New credit has let all that was queued go out. */
    void (*drained)(struct channel *channel);
    /* The peer closed it, or the stream ended. It is freed after this call. */
    void (*closed)(struct channel *channel, int errnum);
};

struct channel {
    const struct channel_ops *ops;
    void *owner;
    struct buffer unsent; /* waits for credit */
    size_t credit;        /* may be sent now */
    size_t unconsumed;    /* received, and not yet consumed */
    /* Private. */
    struct mux *mux;
    uint32_t id;
    size_t uncredited;
    bool ending, sent_end, got_end;
};

struct mux_ops {
    /* The peer opened `channel`. Set its ops and owner, or close it. */
    int (*opened)(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                  struct error *err);
    int (*control)(struct mux *mux, const struct frame *frame, struct error *err);
    /* There are new bytes in `out`. May be NULL. */
    void (*wrote)(struct mux *mux);
};

enum mux_side {
    MUX_ENGINE,
    MUX_GUEST,
};

struct mux {
    const struct mux_ops *ops;
    void *owner;
    struct buffer *out;
    /* Private. */
    struct map channels; /* by id */
    uint32_t next_id, next_peer_id;
};

void mux_init(struct mux *mux, enum mux_side side, struct buffer *out, const struct mux_ops *ops,
              void *owner);
/* Tells each channel that it is closed. */
void mux_finish(struct mux *mux);
/* Consumes and acts on each whole frame. After a failure the stream cannot go on. */
int mux_receive(struct mux *mux, struct buffer *input, struct error *err);
/* The same for the first frame only. Returns 1, or 0 if it is not all there yet. */
int mux_receive_one(struct mux *mux, struct buffer *input, struct error *err);
void mux_control(struct mux *mux, enum frame_type type, struct span payload);
void mux_control_number(struct mux *mux, enum frame_type type, uint32_t number);

struct channel *channel_open(struct mux *mux, enum channel_kind kind, struct span detail,
                             const struct channel_ops *ops, void *owner);
/* Sends what credit allows, and queues a copy of the rest. */
void channel_send(struct channel *channel, struct span bytes);
/* The same with no copy, for a channel that has nothing queued. Leaves `bytes` empty. */
void channel_send_buffer(struct channel *channel, struct buffer *bytes);
/* Sends FRAME_END behind all that is queued. */
void channel_end(struct channel *channel);
void channel_consumed(struct channel *channel, size_t length);
/* Frees the channel at once, with what is queued, and calls none of its ops. */
void channel_close(struct channel *channel, int errnum);
