#include "sandbox/bridge.h"

#include "json/read.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

/* While a sandbox's requests and unread replies take more than this, only its oldest request moves.
 * Replies that were already under way are refused past the second figure. */
#define HELD_SOFT_MAX TOOL_VALUE_MAX
#define HELD_HARD_MAX (4 * TOOL_VALUE_MAX)
#define VERB_MAX 16

struct request {
    TAILQ_ENTRY(request) siblings;
    struct bridge *bridge;
    struct channel *channel; /* NULL if the guest closed it while the gate had the call */
    enum {
        RECEIVING,
        RECEIVED,
        AT_GATE,
        REPLIED
    } state;
    struct buffer text; /* stops growing past the limit */
    uint64_t size;
};

struct bridge {
    struct gate *gate;
    const struct toolset *tools;
    struct buffer listing; /* of the tools, once it has been asked for */
    report_callback *report;
    void *owner;
    TAILQ_HEAD(, request) requests; /* oldest first */
    size_t count;
    bool stopped, advancing;
};

static void advance(struct bridge *bridge);

static size_t held_bytes(const struct bridge *bridge)
{
    size_t bytes = 0;
    const struct request *request;
    TAILQ_FOREACH(request, &bridge->requests, siblings)
    {
        bytes += request->state == AT_GATE ? request->size : request->text.length;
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
    request->state = REPLIED;
    channel_send(request->channel, span_of(reply.exception ? reply.exception : "ok"));
    channel_send(request->channel, span_of("\n"));
    channel_send(request->channel, reply.body);
    channel_end(request->channel);
}

static void on_gate_reply(void *owner, struct reply reply)
{
    struct request *request = owner;
    struct bridge *bridge = request->bridge;
    if (held_bytes(bridge) + reply.body.length > HELD_HARD_MAX)
        reply = (struct reply){"ToolError", span_of("the tool ran, but its result was dropped: too "
                                                    "many large results are waiting to be read")};
    if (request->channel)
        send_reply(request, reply);
    else
        request_free(request);
}

static int serve_call(struct request *request, json_t *body, struct error *err)
{
    const json_t *tool = json_object_get(body, "tool");
    json_t *args = json_object_get(body, "args");
    if (read_type(tool, VALUE_STRING, err) < 0 || read_type(args, VALUE_OBJECT, err) < 0)
        return fail_within(err, "a call needs a tool and a map of args");
    request->state = AT_GATE;
    gate_call(request->bridge->gate, json_string_value(tool), args, on_gate_reply, request);
    return 0;
}

static void serve_list(struct request *request)
{
    struct bridge *bridge = request->bridge;
    if (!bridge->listing.length) {
        scoped_json tools = toolset_describe(bridge->tools);
        value_dump(tools, &bridge->listing);
    }
    send_reply(request, (struct reply){NULL, buffer_span(&bridge->listing)});
}

static int serve_report(struct request *request, struct span verb, json_t *body, struct error *err)
{
    static const char *const verbs[] = {[REPORT_VALUE] = "value",
                                        [REPORT_ANSWER] = "answer",
                                        [REPORT_ERROR] = "error",
                                        [REPORT_DISPLAY] = "display"};
    for (enum report_kind kind = 0; kind < COUNT(verbs); kind++) {
        if (span_equals(verb, verbs[kind])) {
            request->bridge->report(request->bridge->owner, kind, body, body ? NULL : err->message);
            send_reply(request, (struct reply){NULL, span_of("null")});
            return 0;
        }
    }
    return fail(
        err, 0,
        "a request starts with a line that says call, list, value, answer, error or display");
}

static json_t *parse_body(const struct request *request, struct span text, struct error *err)
{
    if (request->size <= TOOL_VALUE_MAX + VERB_MAX)
        return value_parse(text, err);
    error_set(err, ERROR_CONFIG, 0, "it is %zu bytes as JSON, over the limit of %zu",
              (size_t)request->size, TOOL_VALUE_MAX);
    return NULL;
}

static int serve(struct request *request, struct error *err)
{
    scoped_buffer text = request->text;
    request->text = (struct buffer){0};
    struct span rest = buffer_span(&text), verb = {0};
    span_split(&rest, '\n', &verb);
    if (span_equals(verb, "list")) {
        serve_list(request);
        return 0;
    }
    scoped_json body = parse_body(request, rest, err);
    if (!span_equals(verb, "call"))
        return serve_report(request, verb, body, err);
    return body ? serve_call(request, body, err) : fail_within(err, "the call was not made");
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
        struct error err;
        if (request->state == RECEIVING)
            channel_consumed(request->channel, request->channel->unconsumed);
        else if (request->state == RECEIVED && serve(request, &err) < 0)
            send_reply(request, (struct reply){"ToolError", span_of(err.message)});
    }
    bridge->advancing = false;
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct request *request = channel->owner;
    if (request->size <= TOOL_VALUE_MAX + VERB_MAX)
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
    if (request->state != AT_GATE)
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

struct bridge *bridge_new(struct gate *gate, const struct toolset *tools, report_callback *report,
                          void *owner)
{
    struct bridge *bridge = memory_new(sizeof *bridge);
    *bridge = (struct bridge){.gate = gate, .tools = tools, .report = report, .owner = owner};
    TAILQ_INIT(&bridge->requests);
    return bridge;
}

void bridge_stop(struct bridge *bridge)
{
    bridge->stopped = true;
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
