/* A program's requests, with a bar between each and the next. The gate is a stand-in. */
#include "harness.h"

#include "sandbox/bridge.h"

static size_t calls;

void __wrap_gate_call(struct gate *gate, const char *name, json_t *args, reply_callback *reply,
                      void *owner)
{
    require(name && json_is_object(args));
    calls++;
    reply(owner, (struct reply){NULL, span_of("1")});
}

static void on_report(void *owner, enum report_kind kind, json_t *body, const char *problem)
{
    require(!body != !problem);
    reports_add(owner, kind, body, problem);
}

/* There is one reply, which is JSON or else a ToolError, and then the end. */
static void check_reply(struct span frames)
{
    scoped_buffer reply = {0};
    struct frame frame = {0};
    struct error err;
    while (frame_read(&frames, &frame, &err) > 0 && frame.type != FRAME_END) {
        if (frame.type == FRAME_DATA)
            buffer_add(&reply, frame.payload);
    }
    require(frame.type == FRAME_END && !frames.length);
    struct span body = buffer_span(&reply), status = take_line(&body);
    scoped_json value = parsed(body);
    require(span_equals(status, "ok") ? value != NULL : span_equals(status, "ToolError"));
}

static void ask(struct bridge *bridge, struct span request)
{
    static const struct mux_ops no_ops;
    scoped_buffer out = {0};
    struct mux mux;
    struct error err;
    mux_init(&mux, MUX_ENGINE, &out, &no_ops, NULL);
    struct channel *channel = channel_open(&mux, CHANNEL_REQUEST, span_of(""), NULL, NULL);
    require(bridge_accept(bridge, channel, &err) == 0);
    calls = 0;
    channel->ops->data(channel, request);
    require(!calls);
    channel->ops->end(channel);
    require(calls <= span_equals(take_line(&request), "call"));
    check_reply(buffer_span(&out));
    mux_finish(&mux);
}

static void require_map_of_text(json_t *map)
{
    const char *key;
    const json_t *text;
    require(json_object_size(map));
    json_object_foreach (map, key, text)
        require(value_type(text) == VALUE_STRING);
}

void fuzz(struct span input)
{
    static const struct toolset no_tools;
    scoped(reports_free) struct reports reports = {0};
    struct bridge *bridge = bridge_new(NULL, &no_tools, on_report, &reports);
    while (input.length)
        ask(bridge, take_until(&input, '|'));
    bridge_free(bridge);
    if (reports.error)
        require_map_of_text(reports.error);
    for (size_t i = 0; i < json_array_size(reports.displays); i++)
        require_map_of_text(json_array_get(reports.displays, i));
}
