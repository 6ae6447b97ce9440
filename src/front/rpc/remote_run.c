/* A run that an SDK asked for. Its output, its tool calls and its result go back as events. */
#include "front/rpc/peer.h"
#include "front/rpc/request.h"
#include "sandbox/run.h"
#include "json/read.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Output that the SDK has not acknowledged. Past this, the program waits. */
#define OUTPUT_WINDOW (512 * KIB)

struct remote_call {
    LIST_ENTRY(remote_call) siblings;
    json_int_t id;
    struct invocation *invocation;
};

struct remote_run {
    struct exchange exchange;
    struct run *run;
    bool wants_output;
    uint64_t unacknowledged_bytes;
    LIST_HEAD(, remote_call) calls;
    json_int_t last_call;
};

static int invoke_tool(struct invocation *invocation, struct span args, struct error *err)
{
    struct remote_run *remote = invocation->tool->context;
    struct remote_call *call = memory_new(sizeof *call);
    call->id = ++remote->last_call;
    call->invocation = invocation;
    invocation->state = call;
    LIST_INSERT_HEAD(&remote->calls, call, siblings);
    const char *kind = invocation->tool->definition ? "tool" : "callback";
    exchange_send(&remote->exchange, "call",
                  json_pack("{sI ss}", "call", call->id, kind, invocation->tool->name), &args, 1);
    return 0;
}

static void call_free(struct remote_call *call)
{
    LIST_REMOVE(call, siblings);
    free(call);
}

static void abandon_tool(struct invocation *invocation)
{
    struct remote_call *call = invocation->state;
    exchange_send(invocation->tool->context, "abandon", json_pack("{sI}", "call", call->id), NULL,
                  0);
    call_free(call);
}

static const struct tool_provider provider = {.invoke = invoke_tool, .abandon = abandon_tool};

static int read_outcome(const json_t *name, enum tool_outcome *outcome, struct error *err)
{
    static const char *const names[] = {
        [TOOL_RETURNED] = "returned",     [TOOL_RAISED] = "raised", [TOOL_REJECTED] = "rejected",
        [TOOL_UNSENDABLE] = "unsendable", [TOOL_LOST] = "lost",
    };
    for (*outcome = 0; json_is_string(name) && *outcome < COUNT(names); ++*outcome) {
        if (strcmp(json_string_value(name), names[*outcome]) == 0)
            return 0;
    }
    return read_refuse(name, "the outcome of a call", err);
}

static int reply(struct exchange *exchange, struct message *message, struct error *err)
{
    struct remote_run *remote = (struct remote_run *)exchange;
    enum tool_outcome outcome;
    if (read_outcome(json_object_get(message->header, "outcome"), &outcome, err) < 0)
        return -1;
    struct remote_call *call = LIST_FIRST(&remote->calls);
    while (call && call->id != json_integer_value(json_object_get(message->header, "call")))
        call = LIST_NEXT(call, siblings);
    if (!call)
        return 0; /* it was abandoned while the reply was on its way */
    struct invocation *invocation = call->invocation;
    call_free(call);
    if (message->size <= TOOL_VALUE_MAX) {
        invocation_finish(invocation, outcome, message->blobs);
        return 0;
    }
    scoped_string refusal =
        string_format("the result of %s is %" PRIu64 " bytes as JSON, over the limit of %zu",
                      invocation->tool->name, message->size, TOOL_VALUE_MAX);
    invocation_finish(invocation, outcome == TOOL_RETURNED ? TOOL_UNSENDABLE : outcome,
                      span_of(refusal));
    return 0;
}

static void on_output(void *owner, int stream, struct span bytes)
{
    struct remote_run *remote = owner;
    if (!remote->wants_output)
        return;
    exchange_send(&remote->exchange, "output",
                  json_pack("{ss}", "stream", stream ? "stderr" : "stdout"), &bytes, 1);
    remote->unacknowledged_bytes += bytes.length;
    run_hold_output(remote->run, remote->unacknowledged_bytes > OUTPUT_WINDOW);
}

static int acknowledge(struct exchange *exchange, struct message *message, struct error *err)
{
    struct remote_run *remote = (struct remote_run *)exchange;
    uint64_t bytes;
    if (read_count(json_object_get(message->header, "bytes"), 0, remote->unacknowledged_bytes,
                   &bytes, err) < 0)
        return fail_within(err, "bytes");
    remote->unacknowledged_bytes -= bytes;
    run_hold_output(remote->run, remote->unacknowledged_bytes > OUTPUT_WINDOW);
    return 0;
}

static void cancel(struct exchange *exchange, int signal_number)
{
    run_cancel(((struct remote_run *)exchange)->run, signal_number);
}

static void on_finished(void *exchange, const struct result *result, const struct error *failure)
{
    if (result)
        exchange_send(exchange, "result", json_pack("{sO}", "result", result->fields),
                      (struct span[]){result->output[0], result->output[1], result->journal}, 3);
    else
        exchange_send_error(exchange, failure, 0);
    exchange_end(exchange);
}

int remote_check(struct peer *peer, struct message *message, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings settings;
    gate_settings_init(&settings);
    if (request_read_gate(message->header, &provider, NULL, &settings, err) < 0)
        return -1;
    struct exchange *exchange = exchange_new(peer, message, NULL, sizeof *exchange);
    exchange_send(exchange, "done", NULL, NULL, 0);
    exchange_end(exchange);
    return 0;
}

static struct run *start(struct remote_run *remote, struct message *message, struct error *err)
{
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    struct peer *peer = remote->exchange.peer;
    const json_t *header = message->header;
    scoped(job_free) struct job job;
    job_init(&job);
    if (request_read_gate(header, &provider, remote, &job.gate, err) < 0 ||
        request_read_job(message, &job, err) < 0)
        return NULL;
    if (value_member(header, "sandbox")) {
        struct session *session = remote_session(peer, message, err);
        const json_t *own_options = json_object_get(header, "options");
        return session ? run_in(session, own_options, &job, &client, remote, err) : NULL;
    }
    scoped(options_free) struct options options;
    options_init(&options);
    if (request_read_options(header, &options, err) < 0)
        return NULL;
    return run_once(peer->engine, &options, &job, &client, remote, err);
}

int remote_run(struct peer *peer, struct message *message, struct error *err)
{
    static const struct exchange_ops ops = {.cancel = cancel, .reply = reply, .ack = acknowledge};
    struct remote_run *remote = exchange_new(peer, message, &ops, sizeof *remote);
    remote->wants_output = json_is_true(json_object_get(message->header, "output"));
    remote->run = start(remote, message, err);
    if (remote->run)
        return 0;
    exchange_end(&remote->exchange);
    return -1;
}
