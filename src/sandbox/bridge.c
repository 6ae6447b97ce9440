#include "sandbox/bridge.h"

#include "sandbox/reading.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

/* While a sandbox's requests and unread replies take more than this, only its oldest request moves.
 * Replies that were already under way are refused past the second figure. */
#define HELD_SOFT_MAX TOOL_VALUE_MAX
#define HELD_HARD_MAX (4 * TOOL_VALUE_MAX)

struct request {
    TAILQ_ENTRY(request) siblings;
    struct bridge *bridge;
    struct channel *channel; /* NULL if the guest closed it while it was being served */
    enum {
        RECEIVING,
        RECEIVED,
        SERVING,
        REPLIED
    } state;
    struct buffer text; /* stops growing past the limit */
    uint64_t size;
};

struct bridge {
    struct gate *gate;
    const struct gate_settings *settings;
    struct buffer listing; /* of the tools, once it has been asked for */
    report_callback *report;
    void *owner;
    TAILQ_HEAD(, request) requests; /* oldest first */
    size_t count;
    bool stopped, advancing, has_been_costly;
    struct serial *reader;
    struct chore chore;
    struct request *away;   /* the reader's, and until it is back no other is served */
    struct reading reading; /* of that one */
    void (*settled)(void *owner);
};

static void advance(struct bridge *bridge);

static size_t held_bytes(const struct bridge *bridge)
{
    size_t bytes = 0;
    const struct request *request;
    TAILQ_FOREACH(request, &bridge->requests, siblings)
    {
        bytes += request->state == SERVING ? request->size : request->text.length;
        bytes += request->channel ? request->channel->unsent.length : 0;
    }
    return bytes;
}

static void request_free(struct request *request)
{
    TAILQ_REMOVE(&request->bridge->requests, request, siblings);
    request->bridge->count--;
    buffer_free(&request->text);
    free(request);
}

static void send_reply(struct request *request, struct reply reply)
{
    if (!request->channel) {
        request_free(request);
        return;
    }
    request->state = REPLIED;
    scoped_buffer line = {0};
    reply_add_first_line(reply, &line);
    buffer_add_byte(&line, '\n');
    channel_send(request->channel, buffer_span(&line));
    channel_send(request->channel, reply.body);
    channel_end(request->channel);
}

static void on_gate_reply(void *owner, struct reply reply)
{
    struct request *request = owner;
    struct bridge *bridge = request->bridge;
    if (held_bytes(bridge) + reply.body.length > HELD_HARD_MAX)
        reply = (struct reply){"ToolError",
                               .body = span_of("the tool ran, but its result was dropped: too "
                                               "many large results are waiting to be read")};
    send_reply(request, reply);
}

static void serve_list(struct request *request)
{
    struct bridge *bridge = request->bridge;
    if (!bridge->listing.length) {
        scoped_json tools = toolset_describe(&bridge->settings->tools);
        value_dump(tools, &bridge->listing);
    }
    send_reply(request, (struct reply){.body = buffer_span(&bridge->listing)});
}

static void act_on(struct request *request, struct reading *reading)
{
    struct bridge *bridge = request->bridge;
    switch (reading->found) {
    case READ_CALL:
        gate_call(bridge->gate, &reading->call, on_gate_reply, request);
        break;
    case READ_LIST:
        serve_list(request);
        break;
    case READ_REPORT:
        bridge->report(bridge->owner, reading->report, reading->body, reading->problem);
        send_reply(request, (struct reply){.body = span_of("null")});
        break;
    case READ_NONSENSE:
        send_reply(request, (struct reply){"ToolError", .body = span_of(reading->problem)});
    }
}

static void read_away(void *owner)
{
    struct bridge *bridge = owner;
    bridge->reading = reading_of(&bridge->away->text, bridge->away->size, bridge->settings);
}

static void on_read(void *owner)
{
    struct bridge *bridge = owner;
    if (!bridge->stopped)
        act_on(bridge->away, &bridge->reading);
    reading_free(&bridge->reading);
    bridge->away = NULL;
    if (bridge->settled)
        bridge->settled(bridge->owner);
    else
        advance(bridge);
}

static void serve(struct request *request)
{
    struct bridge *bridge = request->bridge;
    request->state = SERVING;
    bridge->away = request;
    if (!serial_run_if_quick(&bridge->chore, request->size, &bridge->has_been_costly)) {
        serial_add(bridge->reader, &bridge->chore);
        return;
    }
    bridge->away = NULL;
    act_on(request, &bridge->reading);
    reading_free(&bridge->reading);
}

/* Gives credit to, or serves, each request that memory allows. */
static void advance(struct bridge *bridge)
{
    if (bridge->advancing)
        return;
    bridge->advancing = true;
    bool is_oldest = true;
    size_t held = held_bytes(bridge);
    struct request *request, *next;
    for (request = TAILQ_FIRST(&bridge->requests); request && !bridge->stopped; request = next) {
        next = TAILQ_NEXT(request, siblings);
        if (!is_oldest && held > HELD_SOFT_MAX)
            break;
        is_oldest = false;
        if (request->state == RECEIVING)
            channel_consumed(request->channel, request->channel->unconsumed);
        else if (request->state == RECEIVED && !bridge->away)
            serve(request);
    }
    bridge->advancing = false;
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct request *request = channel->owner;
    if (request->size <= REQUEST_BYTES_MAX)
        buffer_add(&request->text, bytes);
    request->size += bytes.length;
    advance(request->bridge);
}

static void on_end(struct channel *channel)
{
    struct request *request = channel->owner;
    request->state = RECEIVED;
    advance(request->bridge);
}

static void on_closed(struct channel *channel, int errnum)
{
    struct request *request = channel->owner;
    struct bridge *bridge = request->bridge;
    request->channel = NULL;
    if (request->state != SERVING)
        request_free(request);
    advance(bridge);
}

int bridge_accept(struct bridge *bridge, struct channel *channel, struct error *err)
{
    static const struct channel_ops ops = {.data = on_data, .end = on_end, .closed = on_closed};
    if (bridge->count == REQUESTS_MAX)
        return fail(err, 0, "it opened more than %d requests at once", REQUESTS_MAX);
    struct request *request = memory_new(sizeof *request);
    request->bridge = bridge;
    request->channel = channel;
    channel->ops = &ops;
    channel->owner = request;
    TAILQ_INSERT_TAIL(&bridge->requests, request, siblings);
    bridge->count++;
    return 0;
}

struct bridge *bridge_new(struct gate *gate, const struct gate_settings *settings,
                          struct serial *reader, report_callback *report, void *owner)
{
    struct bridge *bridge = memory_new(sizeof *bridge);
    *bridge = (struct bridge){
        .gate = gate,
        .settings = settings,
        .report = report,
        .owner = owner,
        .reader = reader,
        .chore = {.run = read_away, .done = on_read, .owner = bridge},
    };
    TAILQ_INIT(&bridge->requests);
    return bridge;
}

void bridge_stop(struct bridge *bridge)
{
    bridge->stopped = true;
}

void bridge_settle(struct bridge *bridge, void (*settled)(void *owner))
{
    if (bridge->away && !serial_withdraw(bridge->reader, &bridge->chore))
        bridge->settled = settled;
    else
        settled(bridge->owner);
}

void bridge_free(struct bridge *bridge)
{
    for (struct request *request = TAILQ_FIRST(&bridge->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, siblings);
        if (request->channel)
            channel_close(request->channel, ECANCELED);
        request_free(request);
    }
    buffer_free(&bridge->listing);
    free(bridge);
}
