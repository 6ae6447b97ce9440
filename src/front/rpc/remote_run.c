/* A run that an SDK asked for. Its output, its tool calls and its result go back as events. */
#include "front/rpc/caller.h"
#include "front/rpc/request.h"
#include "sandbox/run/run.h"
#include "tools/stubs.h"
#include "json/read.h"

/* Output that the SDK has not acknowledged. Past this, the program waits. */
#define OUTPUT_WINDOW (512 * KIB)
/* An event costs both sides far more than a byte. With this many unacknowledged, output is gathered
 * into large pieces. */
#define EVENTS_MAX 1024
#define PIECE_BYTES (64 * KIB)

struct remote_run {
    struct caller caller;
    struct run *run;
    bool wants_output;
    uint64_t unacknowledged_bytes, unacknowledged_events;
    struct buffer gathered[2];
};

static void send_gathered(struct remote_run *remote, bool at_once)
{
    for (size_t stream = 0; stream < COUNT(remote->gathered); stream++) {
        struct span bytes = buffer_span(&remote->gathered[stream]);
        bool has_room = at_once || remote->unacknowledged_events < EVENTS_MAX;
        if (bytes.length < (has_room ? 1 : PIECE_BYTES))
            continue;
        exchange_send(&remote->caller.exchange, "output",
                      json_pack("{ss}", "stream", stream ? "stderr" : "stdout"), &bytes, 1);
        remote->unacknowledged_bytes += bytes.length;
        remote->unacknowledged_events++;
        buffer_free(&remote->gathered[stream]);
    }
}

static void pass_output(struct remote_run *remote)
{
    send_gathered(remote, false);
    run_hold_output(remote->run, remote->unacknowledged_bytes > OUTPUT_WINDOW);
}

static void on_output(void *owner, int stream, struct span bytes)
{
    struct remote_run *remote = owner;
    if (!remote->wants_output)
        return;
    buffer_add(&remote->gathered[stream], bytes);
    pass_output(remote);
}

static int acknowledge(struct exchange *exchange, struct message *message, struct error *err)
{
    struct remote_run *remote = (struct remote_run *)exchange;
    uint64_t bytes;
    if (read_count(json_object_get(message->header, "bytes"), 0, remote->unacknowledged_bytes,
                   &bytes, err) < 0)
        return fail_within(err, "bytes");
    remote->unacknowledged_bytes -= bytes;
    /* One acknowledgement may stand for many events. */
    bool has_more = remote->unacknowledged_bytes && remote->unacknowledged_events;
    remote->unacknowledged_events = has_more ? remote->unacknowledged_events - 1 : 0;
    pass_output(remote);
    return 0;
}

static void cancel(struct exchange *exchange, int signal_number)
{
    run_cancel(((struct remote_run *)exchange)->run, signal_number);
}

static void on_finished(void *exchange, const struct result *result, const struct error *failure)
{
    send_gathered(exchange, true);
    if (result)
        caller_send_result(exchange, "result", NULL, result);
    else
        exchange_send_error(exchange, failure, 0);
    exchange_end(exchange);
}

int remote_check(struct peer *peer, struct message *message, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings settings;
    gate_settings_init(&settings);
    if (request_read_gate(message->header, &caller_provider, NULL, &settings, err) < 0)
        return -1;
    peer_send_done(peer, message, NULL);
    return 0;
}

int remote_stubs(struct peer *peer, struct message *message, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings settings;
    gate_settings_init(&settings);
    if (request_read_gate(message->header, &caller_provider, NULL, &settings, err) < 0)
        return -1;
    scoped_buffer stubs = {0};
    stubs_add(&settings.tools, &stubs);
    peer_send_done(peer, message, json_pack("{so}", "stubs", value_from_text(buffer_span(&stubs))));
    return 0;
}

static struct run *start(struct remote_run *remote, struct message *message, struct error *err)
{
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    struct peer *peer = remote->caller.exchange.peer;
    const json_t *header = message->header;
    scoped(run_spec_free) struct run_spec spec;
    run_spec_init(&spec);
    if (request_read_gate(header, &caller_provider, remote, &spec.gate, err) < 0 ||
        request_read_job(message, remote, &spec, err) < 0)
        return NULL;
    if (value_member(header, "sandbox")) {
        struct sandbox *sandbox = remote_session(peer, message, err);
        const json_t *own_options = json_object_get(header, "options");
        return sandbox ? run_in(sandbox, own_options, &spec, &client, remote, err) : NULL;
    }
    scoped(options_free) struct options options;
    options_init(&options);
    if (request_read_options(header, &options, err) < 0)
        return NULL;
    return run_once(peer->engine, &options, &spec, &client, remote, err);
}

int remote_run(struct peer *peer, struct message *message, struct error *err)
{
    static const struct exchange_ops ops = {
        .cancel = cancel, .reply = caller_reply, .ack = acknowledge};
    struct remote_run *remote = exchange_new(peer, message, &ops, sizeof *remote);
    remote->wants_output = json_is_true(json_object_get(message->header, "output"));
    remote->run = start(remote, message, err);
    if (remote->run)
        return 0;
    exchange_end(&remote->caller.exchange);
    return -1;
}
