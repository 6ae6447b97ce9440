#include "sandbox/run/guest_requests.h"

#include "sandbox/run/request_parse.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

/* While a sandbox's requests and unread replies take more than this, only its oldest request moves.
 * Replies that were already under way are refused past the second figure. */
#define HELD_SOFT_MAX TOOL_VALUE_MAX
#define HELD_HARD_MAX (4 * TOOL_VALUE_MAX)

struct request {
    TAILQ_ENTRY(request) siblings;
    struct guest_requests *guest_requests;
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

struct guest_requests {
    struct gate *gate;
    const struct gate_settings *settings;
    struct buffer listing; /* of the tools, once it has been asked for */
    report_callback *report;
    void *owner;
    TAILQ_HEAD(, request) requests; /* oldest first */
    size_t count;
    bool stopped, advancing, has_been_costly;
    struct work_queue *reader;
    struct work_item chore;
    struct request *away;          /* the reader's, and until it is back no other is served */
    struct parsed_request reading; /* of that one */
    void (*settled)(void *owner);
};

static void advance(struct guest_requests *guest_requests);

static size_t held_bytes(const struct guest_requests *guest_requests)
{
    size_t bytes = 0;
    const struct request *request;
    TAILQ_FOREACH(request, &guest_requests->requests, siblings)
    {
        bytes += request->state == SERVING ? request->size : request->text.length;
        bytes += request->channel ? request->channel->unsent.length : 0;
    }
    return bytes;
}

static void request_free(struct request *request)
{
    TAILQ_REMOVE(&request->guest_requests->requests, request, siblings);
    request->guest_requests->count--;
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
    struct guest_requests *guest_requests = request->guest_requests;
    if (held_bytes(guest_requests) + reply.body.length > HELD_HARD_MAX)
        reply = (struct reply){"ToolError",
                               .body = span_of("the tool ran, but its result was dropped: too "
                                               "many large results are waiting to be read")};
    send_reply(request, reply);
}

static void serve_list(struct request *request)
{
    struct guest_requests *guest_requests = request->guest_requests;
    if (!guest_requests->listing.length) {
        scoped_json tools = toolset_describe(&guest_requests->settings->tools);
        value_dump(tools, &guest_requests->listing);
    }
    send_reply(request, (struct reply){.body = buffer_span(&guest_requests->listing)});
}

static void act_on(struct request *request, struct parsed_request *reading)
{
    struct guest_requests *guest_requests = request->guest_requests;
    switch (reading->found) {
    case PARSED_CALL:
        gate_call(guest_requests->gate, &reading->call, on_gate_reply, request);
        break;
    case PARSED_LIST:
        serve_list(request);
        break;
    case PARSED_REPORT:
        guest_requests->report(guest_requests->owner, reading->report, reading->body,
                               reading->problem);
        send_reply(request, (struct reply){.body = span_of("null")});
        break;
    case PARSED_INVALID:
        send_reply(request, (struct reply){"ToolError", .body = span_of(reading->problem)});
    }
}

static void read_away(void *owner)
{
    struct guest_requests *guest_requests = owner;
    guest_requests->reading = request_parse(&guest_requests->away->text, guest_requests->away->size,
                                            guest_requests->settings);
}

static void on_read(void *owner)
{
    struct guest_requests *guest_requests = owner;
    if (!guest_requests->stopped)
        act_on(guest_requests->away, &guest_requests->reading);
    parsed_request_free(&guest_requests->reading);
    guest_requests->away = NULL;
    if (guest_requests->settled)
        guest_requests->settled(guest_requests->owner);
    else
        advance(guest_requests);
}

static void serve(struct request *request)
{
    struct guest_requests *guest_requests = request->guest_requests;
    request->state = SERVING;
    guest_requests->away = request;
    if (!work_queue_run_if_quick(&guest_requests->chore, request->size,
                                 &guest_requests->has_been_costly)) {
        work_queue_add(guest_requests->reader, &guest_requests->chore);
        return;
    }
    guest_requests->away = NULL;
    act_on(request, &guest_requests->reading);
    parsed_request_free(&guest_requests->reading);
}

/* Gives credit to, or serves, each request that memory allows. */
static void advance(struct guest_requests *guest_requests)
{
    if (guest_requests->advancing)
        return;
    guest_requests->advancing = true;
    bool is_oldest = true;
    size_t held = held_bytes(guest_requests);
    struct request *request, *next;
    for (request = TAILQ_FIRST(&guest_requests->requests); request && !guest_requests->stopped;
         request = next) {
        next = TAILQ_NEXT(request, siblings);
        if (!is_oldest && held > HELD_SOFT_MAX)
            break;
        is_oldest = false;
        if (request->state == RECEIVING)
            channel_consumed(request->channel, request->channel->unconsumed);
        else if (request->state == RECEIVED && !guest_requests->away)
            serve(request);
    }
    guest_requests->advancing = false;
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct request *request = channel->owner;
    if (request->size <= REQUEST_BYTES_MAX)
        buffer_add(&request->text, bytes);
    request->size += bytes.length;
    advance(request->guest_requests);
}

static void on_end(struct channel *channel)
{
    struct request *request = channel->owner;
    request->state = RECEIVED;
    advance(request->guest_requests);
}

static void on_closed(struct channel *channel, int errnum)
{
    struct request *request = channel->owner;
    struct guest_requests *guest_requests = request->guest_requests;
    request->channel = NULL;
    if (request->state != SERVING)
        request_free(request);
    advance(guest_requests);
}

int guest_requests_accept(struct guest_requests *guest_requests, struct channel *channel,
                          struct error *err)
{
    static const struct channel_ops ops = {.data = on_data, .end = on_end, .closed = on_closed};
    if (guest_requests->count == REQUESTS_MAX)
        return fail(err, 0, "it opened more than %d requests at once", REQUESTS_MAX);
    struct request *request = memory_new(sizeof *request);
    request->guest_requests = guest_requests;
    request->channel = channel;
    channel->ops = &ops;
    channel->owner = request;
    TAILQ_INSERT_TAIL(&guest_requests->requests, request, siblings);
    guest_requests->count++;
    return 0;
}

struct guest_requests *guest_requests_new(struct gate *gate, const struct gate_settings *settings,
                                          struct work_queue *reader, report_callback *report,
                                          void *owner)
{
    struct guest_requests *guest_requests = memory_new(sizeof *guest_requests);
    *guest_requests = (struct guest_requests){
        .gate = gate,
        .settings = settings,
        .report = report,
        .owner = owner,
        .reader = reader,
        .chore = {.run = read_away, .done = on_read, .owner = guest_requests},
    };
    TAILQ_INIT(&guest_requests->requests);
    return guest_requests;
}

void guest_requests_stop(struct guest_requests *guest_requests)
{
    guest_requests->stopped = true;
}

void guest_requests_settle(struct guest_requests *guest_requests, void (*settled)(void *owner))
{
    if (guest_requests->away &&
        !work_queue_withdraw(guest_requests->reader, &guest_requests->chore))
        guest_requests->settled = settled;
    else
        settled(guest_requests->owner);
}

void guest_requests_free(struct guest_requests *guest_requests)
{
    for (struct request *request = TAILQ_FIRST(&guest_requests->requests), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, siblings);
        if (request->channel)
            channel_close(request->channel, ECANCELED);
        request_free(request);
    }
    buffer_free(&guest_requests->listing);
    free(guest_requests);
}
