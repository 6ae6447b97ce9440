#include "sandbox/sandbox.h"

#include "base/fd.h"
#include "loop/thread.h"

#include <errno.h>
#include <stdlib.h>

#define EXIT_CODE_MAX 255
/* One read can bring thousands of requests. After this long, other sandboxes have their turn. */
#define SLICE_NS 2000000

/* An honest guest always reads, and its channels' windows keep the queue below this. To one that
 * does not read, we stop listening, so that it cannot make us queue answers without end. */
static bool has_room(const struct sandbox *sandbox)
{
    size_t connections = sandbox->egress ? sandbox->options->network.connection_limit : 0;
    return sandbox->writer.queue.length < (REQUESTS_MAX + connections + 16) * CHANNEL_WINDOW;
}

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    struct sandbox *sandbox = mux->owner;
    if (sandbox->egress && (kind == CHANNEL_LOOKUP || kind == CHANNEL_CONNECTION))
        return egress_accept(sandbox->egress, channel, kind, detail, err);
    if (kind != CHANNEL_REQUEST || detail.length)
        return fail(err, 0, "it may not open a channel of kind %u", kind);
    return sandbox->client->request(sandbox->owner, channel, err);
}

static int on_control(struct mux *mux, const struct frame *frame, struct error *err)
{
    struct sandbox *sandbox = mux->owner;
    uint32_t exit_code;
    struct usage *reported = sandbox->instance->reported;
    if (frame->type == FRAME_USAGE && reported)
        return usage_read(frame->payload, reported) ? 0 : fail(err, 0, "its figures are malformed");
    if (frame->type != FRAME_EXITED)
        return fail(err, 0, "it may not send a frame of type %u", frame->type);
    if (frame_number(frame, &exit_code, err) < 0)
        return -1;
    if (exit_code > EXIT_CODE_MAX)
        return fail(err, 0, "%u is not an exit code", exit_code);
    return sandbox->client->exited(sandbox->owner, (int)exit_code, err);
}

static void on_wrote(struct mux *mux)
{
    struct sandbox *sandbox = mux->owner;
    writer_flush(&sandbox->writer);
}

static void listen_if_room(void *owner)
{
    struct sandbox *sandbox = owner;
    watch_enable(sandbox->reader, has_room(sandbox));
    if (sandbox->has_backlog && has_room(sandbox))
        watch_poke(sandbox->reader);
}

static int read_stream(struct sandbox *sandbox, struct error *err)
{
    ssize_t got = fd_read_some(sandbox->instance->from_guest, &sandbox->input, FRAME_PAYLOAD_MAX);
    if (got < 0 && errno == EAGAIN)
        return 0;
    const char *meaning = sandbox->instance->end_of_stream;
    if (got <= 0)
        return fail(err, 0, "%s", meaning ? meaning : "its guest process ended");
    sandbox->heard_ms = uv_now(sandbox->loop);
    sandbox->has_backlog = true;
    return 0;
}

/* Room is checked for each frame, since a few bytes can ask for a whole window of reply. */
static int take_frames(struct sandbox *sandbox, struct error *err)
{
    uint64_t until_ns = uv_hrtime() + SLICE_NS;
    while (sandbox->has_backlog && has_room(sandbox)) {
        int found = mux_receive_one(&sandbox->mux, &sandbox->input, err);
        if (found < 0)
            return fail_within(err, "its guest broke the protocol");
        sandbox->has_backlog = found && sandbox->input.length;
        if (uv_hrtime() > until_ns)
            break;
    }
    return 0;
}

static void on_readable(void *owner)
{
    struct sandbox *sandbox = owner;
    struct error err;
    if ((sandbox->has_backlog || read_stream(sandbox, &err) == 0) &&
        take_frames(sandbox, &err) == 0) {
        listen_if_room(sandbox);
        return;
    }
    sandbox_lose(sandbox, err.message);
}

static void do_in_background(struct sandbox *sandbox, uv_work_cb run, uv_after_work_cb done)
{
    thread_queue_work(sandbox->loop, &sandbox->work, sandbox->has_own_thread, run, done);
}

static void start_instance(uv_work_t *work)
{
    struct sandbox *sandbox = work->data;
    fd_take_shortage();
    if (sandbox->egress && egress_prepare(sandbox->egress, &sandbox->failure) < 0)
        return;
    const struct backend *backend = sandbox->backend;
    struct error *err = &sandbox->failure;
    if (sandbox->is_from_stock)
        order_fill(&sandbox->order, err);
    else
        sandbox->order.instance =
            backend_vet(backend, backend->start(sandbox->host, &sandbox->options->spec, err), err);
    sandbox->instance = sandbox->order.instance;
}

static void start_network(struct sandbox *sandbox)
{
    const struct network_settings *settings = &sandbox->options->network;
    json_object_set_new(sandbox->instance->layers, "network",
                        json_string(network_mode_name(network_mode_of(settings))));
    sandbox->lacks_certificates = egress_shares_trust(settings);
    mux_control(&sandbox->mux, FRAME_NETWORK, (struct span){0});
}

static void on_started(uv_work_t *work, int status)
{
    static const struct mux_ops ops = {on_opened, on_control, on_wrote};
    struct sandbox *sandbox = work->data;
    struct instance *instance = sandbox->instance;
    if (sandbox->is_from_stock)
        order_close(&sandbox->order);
    if (instance) {
        writer_init(&sandbox->writer, sandbox->loop, instance->to_guest, listen_if_room, sandbox);
        mux_init(&sandbox->mux, MUX_ENGINE, &sandbox->writer.queue, &ops, sandbox);
        sandbox->reader =
            watch_new(sandbox->loop, instance->from_guest, UV_READABLE, on_readable, sandbox);
        watch_enable(sandbox->reader, true);
        sandbox->backend->watch(instance, sandbox->loop);
    }
    if (instance && sandbox->egress)
        start_network(sandbox);
    sandbox->client->started(sandbox->owner, instance ? NULL : &sandbox->failure);
}

static void on_ready_at_once(void *owner)
{
    struct sandbox *sandbox = owner;
    timer_free(sandbox->at_once);
    sandbox->instance = sandbox->order.instance;
    on_started(&sandbox->work, 0);
}

struct sandbox *sandbox_open(struct engine *engine, const struct options *options,
                             enum purpose purpose, const struct sandbox_client *client, void *owner,
                             struct error *err)
{
    const void *host = engine_host(engine, options->backend, err);
    struct egress *egress = NULL;
    if (!host || (options->spec.has_network &&
                  !(egress = egress_new(&engine->loop, &options->network, err))))
        return NULL;
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    sandbox->options = options;
    sandbox->loop = &engine->loop;
    sandbox->backend = backend_get(options->backend);
    sandbox->egress = egress;
    sandbox->host = host;
    sandbox->client = client;
    sandbox->owner = owner;
    sandbox->work.data = sandbox;
    /* An engine with no stock is one command's, which is spared starting libuv's threads. */
    sandbox->has_own_thread = sandbox->backend->is_slow || !engine->stock;
    sandbox->is_from_stock = stock_order(engine, options, purpose, &sandbox->order);
    if (sandbox->order.instance && !egress)
        timer_set(sandbox->at_once = timer_new(sandbox->loop, sandbox), 0, on_ready_at_once);
    else
        do_in_background(sandbox, start_instance, on_started);
    return sandbox;
}

const struct usage *sandbox_measure(struct sandbox *sandbox)
{
    sandbox->backend->measure(sandbox->instance);
    return &sandbox->instance->usage;
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (!sandbox->reader)
        return;
    sandbox->backend->kill(sandbox->instance);
    sandbox->backend->unwatch(sandbox->instance);
    watch_free(sandbox->reader);
    sandbox->reader = NULL;
    if (sandbox->egress)
        egress_stop(sandbox->egress);
    mux_finish(&sandbox->mux);
    writer_finish(&sandbox->writer);
    buffer_free(&sandbox->input);
}

void sandbox_lose(struct sandbox *sandbox, const char *reason)
{
    sandbox->client->lost(sandbox->owner, reason);
    sandbox_kill(sandbox);
}

static void destroy_instance(uv_work_t *work)
{
    struct sandbox *sandbox = work->data;
    if (sandbox->order.instance)
        sandbox->backend->destroy(sandbox->order.instance);
}

static void on_destroyed(uv_work_t *work, int status)
{
    struct sandbox *sandbox = work->data;
    sandbox->removed(sandbox->owner);
    free(sandbox);
}

static void destroy(void *owner)
{
    do_in_background(owner, destroy_instance, on_destroyed);
}

void sandbox_close(struct sandbox *sandbox, void (*removed)(void *owner))
{
    sandbox->removed = removed;
    sandbox_kill(sandbox);
    if (sandbox->egress)
        egress_free(sandbox->egress, destroy, sandbox);
    else
        destroy(sandbox);
}
