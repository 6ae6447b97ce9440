#include "front/rpc/remote_run.h"

#include "front/rpc/request.h"
#include "json/read.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* Output that the SDK has not acknowledged. Past this, the program waits. */
#define OUTPUT_WINDOW (512 * KIB)

struct remote_call {
    LIST_ENTRY(remote_call) siblings;
    json_int_t id;
    struct invocation *invocation;
};

static void peer_send(struct peer *peer, json_t *header, const struct span *blobs, size_t count)
{
    message_write(&peer->writer.queue, header, blobs, count);
    writer_flush(&peer->writer);
}

/* Takes ownership of `fields`. */
static void send_event(struct remote_run *remote, const char *name, json_t *fields,
                       const struct span *blobs, size_t count)
{
    json_t *header = json_pack("{ss sI}", "event", name, "id", remote->id);
    json_object_update_new(header, fields);
    peer_send(remote->peer, header, blobs, count);
}

void peer_send_error(struct peer *peer, const json_t *id, const struct error *err)
{
    json_t *header = json_pack("{ss sO? ss so}", "event", "error", "id", id, "kind",
                               err->kind == ERROR_CONFIG ? "config" : "sandbox", "message",
                               value_from_text(span_of(err->message)));
    peer_send(peer, header, NULL, 0);
}

static int invoke_tool(struct invocation *invocation, struct span args, struct error *err)
{
    struct remote_run *remote = invocation->tool->context;
    struct remote_call *call = memory_new(sizeof *call);
    call->id = ++remote->last_call;
    call->invocation = invocation;
    invocation->state = call;
    LIST_INSERT_HEAD(&remote->calls, call, siblings);
    const char *kind = invocation->tool->definition ? "tool" : "callback";
    send_event(remote, "call", json_pack("{sI ss}", "call", call->id, kind, invocation->tool->name),
               &args, 1);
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
    send_event(invocation->tool->context, "abandon", json_pack("{sI}", "call", call->id), NULL, 0);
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

int remote_run_reply(struct remote_run *remote, struct message *message, struct error *err)
{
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
    send_event(remote, "output", json_pack("{ss}", "stream", stream ? "stderr" : "stdout"), &bytes,
               1);
    remote->unacknowledged_bytes += bytes.length;
    run_hold_output(remote->run, remote->unacknowledged_bytes > OUTPUT_WINDOW);
}

int remote_run_acknowledge(struct remote_run *remote, struct message *message, struct error *err)
{
    uint64_t bytes;
    if (read_count(json_object_get(message->header, "bytes"), 0, remote->unacknowledged_bytes,
                   &bytes, err) < 0)
        return fail_within(err, "bytes");
    remote->unacknowledged_bytes -= bytes;
    run_hold_output(remote->run, remote->unacknowledged_bytes > OUTPUT_WINDOW);
    return 0;
}

int remote_run_cancel(struct remote_run *remote, struct message *message, struct error *err)
{
    run_cancel(remote->run, SIGINT);
    return 0;
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct remote_run *remote = owner;
    scoped_json id = json_integer(remote->id);
    if (result)
        send_event(remote, "result", json_pack("{sO}", "result", result->fields),
                   (struct span[]){result->output[0], result->output[1], result->journal}, 3);
    else
        peer_send_error(remote->peer, id, failure);
    LIST_REMOVE(remote, siblings);
    free(remote);
}

int peer_check_gate(struct peer *peer, struct message *message, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings settings;
    gate_settings_init(&settings);
    if (request_read_gate(message->header, &provider, NULL, &settings, err) < 0)
        return -1;
    json_t *id = json_object_get(message->header, "id");
    peer_send(peer, json_pack("{ss sO}", "event", "checked", "id", id), NULL, 0);
    return 0;
}

static int start(struct remote_run *remote, struct message *message, struct error *err)
{
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    scoped(job_free) struct job job;
    scoped(options_free) struct options options;
    job_init(&job);
    options_init(&options);
    if (request_read_gate(message->header, &provider, remote, &job.gate, err) < 0 ||
        request_read_run(message, &options, &job, err) < 0)
        return -1;
    remote->run = run_once(remote->peer->engine, &options, &job, &client, remote, err);
    return remote->run ? 0 : -1;
}

int remote_run_start(struct peer *peer, struct message *message, struct error *err)
{
    struct remote_run *remote = memory_new(sizeof *remote);
    remote->peer = peer;
    remote->id = json_integer_value(json_object_get(message->header, "id"));
    remote->wants_output = json_is_true(json_object_get(message->header, "output"));
    if (start(remote, message, err) < 0) {
        free(remote);
        return -1;
    }
    LIST_INSERT_HEAD(&peer->runs, remote, siblings);
    return 0;
}
