#include "sandbox/run/streams.h"

#include <errno.h>

#define CHANGES_BYTES_MAX (2 * MIB)
/* More than dead processes can have left in their pipes. This much is taken even while held. */
#define LEFTOVER_MAX (4 * MIB)

static void give_credit(struct streams *streams)
{
    if (streams->held && !(streams->draining && streams->drained_bytes < LEFTOVER_MAX))
        return;
    for (int kind = CHANNEL_STDOUT; kind <= CHANNEL_STDERR; kind++) {
        if (streams->channels[kind])
            channel_consumed(streams->channels[kind], streams->channels[kind]->unconsumed);
    }
}

static void on_output(struct channel *channel, struct span bytes)
{
    struct streams *streams = channel->owner;
    int stream = channel == streams->channels[CHANNEL_STDERR];
    if (!streams->discards_output)
        capture_add(&streams->facts->output[stream], bytes);
    streams->drained_bytes += streams->draining ? bytes.length : 0;
    streams->client->output(streams->owner, stream, bytes);
    give_credit(streams);
}

static void on_runner_text(struct channel *channel, struct span bytes)
{
    struct streams *streams = channel->owner;
    channel_consumed(channel, bytes.length);
    capture_add(&streams->facts->runner_text, bytes);
}

static void on_changes(struct channel *channel, struct span bytes)
{
    struct buffer *changes = &((struct streams *)channel->owner)->facts->changes;
    channel_consumed(channel, bytes.length);
    buffer_add(changes, span_take(&bytes, CHANGES_BYTES_MAX - changes->length));
}

static void on_input_drained(struct channel *channel)
{
    struct streams *streams = channel->owner;
    if (!channel->ending)
        streams->client->wants_input(streams->owner);
}

static void on_closed(struct channel *channel, int errnum)
{
    struct streams *streams = channel->owner;
    if (channel == streams->channels[CHANNEL_CHANGES] && errnum == E2BIG)
        strings_add(&streams->facts->notes,
                    string_copy("The workspace is too large for every changed file to be listed."));
    bool is_runner = channel == streams->channels[CHANNEL_RUNNER], any_open = false;
    for (size_t kind = 0; kind < COUNT(streams->channels); kind++) {
        if (streams->channels[kind] == channel)
            streams->channels[kind] = NULL;
        any_open |= streams->channels[kind] != NULL;
    }
    if (streams->draining && !any_open)
        streams->client->drained(streams->owner);
    else if (is_runner)
        streams->client->runner_closed(streams->owner);
}

static struct channel *open_channel(struct streams *streams, struct mux *mux,
                                    enum channel_kind kind)
{
    static const struct channel_ops ops[] = {
        [CHANNEL_STDIN] = {.drained = on_input_drained, .closed = on_closed},
        [CHANNEL_STDOUT] = {.data = on_output, .closed = on_closed},
        [CHANNEL_STDERR] = {.data = on_output, .closed = on_closed},
        [CHANNEL_RUNNER] = {.data = on_runner_text, .closed = on_closed},
        [CHANNEL_CHANGES] = {.data = on_changes, .closed = on_closed},
    };
    return streams->channels[kind] = channel_open(mux, kind, (struct span){0}, &ops[kind], streams);
}

void streams_open(struct streams *streams, struct mux *mux, struct run_spec *spec)
{
    streams->discards_output = spec->discards_output;
    struct channel *input = open_channel(streams, mux, CHANNEL_STDIN);
    open_channel(streams, mux, CHANNEL_STDOUT);
    open_channel(streams, mux, CHANNEL_STDERR);
    if (run_spec_uses_runner(spec)) {
        struct channel *runner = open_channel(streams, mux, CHANNEL_RUNNER);
        scoped_buffer runner_input = {0};
        run_spec_runner_input(spec, &runner_input);
        channel_send(runner, buffer_span(&runner_input));
        channel_end(runner);
    }
    channel_send(input, buffer_span(&spec->input));
    buffer_free(&spec->input);
    if (spec->streams_input)
        on_input_drained(input);
    else
        channel_end(input);
}

void streams_write_input(struct streams *streams, struct span bytes)
{
    struct channel *input = streams->channels[CHANNEL_STDIN];
    if (!input || input->ending)
        return;
    channel_send(input, bytes);
    if (!bytes.length)
        channel_end(input);
    else if (!input->unsent.length)
        on_input_drained(input);
}

void streams_hold_output(struct streams *streams, bool held)
{
    streams->held = held;
    give_credit(streams);
}

void streams_drain(struct streams *streams, struct mux *mux)
{
    streams->draining = true;
    if (streams->channels[CHANNEL_STDIN])
        channel_close(streams->channels[CHANNEL_STDIN], 0);
    streams->channels[CHANNEL_STDIN] = NULL;
    open_channel(streams, mux, CHANNEL_CHANGES);
    give_credit(streams);
}
