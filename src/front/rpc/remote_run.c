#include "front/rpc/remote_run.h"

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

/* Takes ownership of `fields`. */
static void send_event(struct remote_run *remote, const char *name, json_t *fields,
                       const struct span *blobs, size_t count)
{
    json_t *header = json_pack("{ss sI}", "event", name, "id", remote->id);
    json_object_update_new(header, fields);
    message_write(&remote->peer->writer.queue, header, blobs, count);
    writer_flush(&remote->peer->writer);
}

void peer_send_error(struct peer *peer, const json_t *id, const struct error *err)
{
    json_t *header = json_pack("{ss sO? ss so}", "event", "error", "id", id, "kind",
                               err->kind == ERROR_CONFIG ? "config" : "sandbox", "message",
                               value_from_text(span_of(err->message)));
    message_write(&peer->writer.queue, header, NULL, 0);
    writer_flush(&peer->writer);
}

static void invoke_tool(struct invocation *invocation, struct span args)
{
    struct remote_run *remote = invocation->tool->context;
    struct remote_call *call = memory_new(sizeof *call);
    call->id = ++remote->last_call;
    call->invocation = invocation;
    invocation->state = call;
    LIST_INSERT_HEAD(&remote->calls, call, siblings);
    send_event(remote, "call",
               json_pack("{sI ss}", "call", call->id, "tool", invocation->tool->name), &args, 1);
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
        invocation->done(invocation, outcome, message->blobs);
        return 0;
    }
    scoped_string refusal =
        string_format("the result of %s is %" PRIu64 " bytes as JSON, over the limit of %zu",
                      invocation->tool->name, message->size, TOOL_VALUE_MAX);
    invocation->done(invocation, outcome == TOOL_RETURNED ? TOOL_UNSENDABLE : outcome,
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
        send_event(remote, "result", json_pack("{sO}", "result", result->fields), result->output,
                   2);
    else
        peer_send_error(remote->peer, id, failure);
    LIST_REMOVE(remote, siblings);
    free(remote);
}

/* The blobs are the code, the standard input, and then each of "files". */
static int read_program(struct job *job, struct message *message, struct error *err)
{
    const json_t *header = message->header, *files = value_member(header, "files");
    const json_t *name = value_member(header, "language");
    const struct language *language = language_find(name ? json_string_value(name) : "python", err);
    if (!language)
        return -1;
    if (message->size > MESSAGE_BLOBS_MAX)
        return fail_config(err, 0,
                           "the code, stdin and files are %" PRIu64 " bytes, over the limit of %zu",
                           message->size, MESSAGE_BLOBS_MAX);
    if (message_blob_count(message) != 2 + json_array_size(files))
        return fail_config(err, 0, "a run needs a blob for its code, its stdin and each file");
    job_set_code(job, language, message_take_blob(message, 0));
    buffer_add(&job->input, message_take_blob(message, 1));
    for (size_t i = 0; i < json_array_size(files); i++) {
        scoped_string path = read_name(json_array_get(files, i), err);
        if (!path || job_add_file(job, path, message_take_blob(message, 2 + i), err) < 0)
            return fail_within(err, "files");
    }
    return 0;
}

static int read_tools(struct job *job, const json_t *tools, struct remote_run *remote,
                      struct error *err)
{
    static const struct tool_provider provider = {invoke_tool, abandon_tool};
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (toolset_add(&job->tools, json_array_get(tools, i), &provider, remote, err) < 0)
            return -1;
    }
    return 0;
}

static int check_shape(const json_t *header, struct error *err)
{
    static const char *const keys[] = {"op",       "id",    "blobs", "cwd",    "options",
                                       "language", "files", "tools", "output", NULL};
    if (value_check_keys(header, keys, err) < 0 ||
        read_member_type(header, "options", VALUE_OBJECT, err) < 0 ||
        read_member_type(header, "language", VALUE_STRING, err) < 0 ||
        read_member_type(header, "files", VALUE_ARRAY, err) < 0 ||
        read_member_type(header, "tools", VALUE_ARRAY, err) < 0)
        return -1;
    return read_member_type(header, "output", VALUE_BOOLEAN, err);
}

static int start(struct remote_run *remote, struct message *message, struct error *err)
{
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    const json_t *header = message->header, *cwd = value_member(header, "cwd");
    scoped(job_free) struct job job = {0};
    scoped(options_free) struct options options;
    options_init(&options);
    scoped_string base = cwd ? read_path(cwd, "/", err) : string_copy("/");
    if (!base || check_shape(header, err) < 0 ||
        options_apply(&options, json_object_get(header, "options"), base, err) < 0 ||
        read_program(&job, message, err) < 0 ||
        read_tools(&job, json_object_get(header, "tools"), remote, err) < 0)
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
