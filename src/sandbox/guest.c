#include "sandbox/guest.h"

#include "base/fd.h"
#include "loop/thread.h"

#include <errno.h>
#include <stdlib.h>

#define EXIT_CODE_MAX 255
/* One read can bring thousands of requests. After this long, other sandboxes have their turn. */
#define SLICE_NS 2000000

/* A guest that behaves always reads, and its channels' windows keep the queue below this. We stop
 * reading from a guest that does not, so that it cannot make us queue answers without limit. */
static bool has_room(const struct guest *guest)
{
    size_t connections = guest->egress ? guest->options->network.connection_limit : 0;
    return guest->writer.queue.length < (REQUESTS_MAX + connections + 16) * CHANNEL_WINDOW;
}

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    struct guest *guest = mux->owner;
    if (guest->egress && (kind == CHANNEL_LOOKUP || kind == CHANNEL_CONNECTION))
        return egress_accept(guest->egress, channel, kind, detail, err);
    if (kind != CHANNEL_REQUEST || detail.length)
        return fail(err, 0, "it may not open a channel of kind %u", kind);
    return guest->client->request(guest->owner, channel, err);
}

static int on_control(struct mux *mux, const struct frame *frame, struct error *err)
{
    struct guest *guest = mux->owner;
    uint32_t exit_code;
    struct usage *reported = guest->instance->reported;
    if (frame->type == FRAME_USAGE && reported)
        return usage_read(frame->payload, reported) ? 0 : fail(err, 0, "its figures are malformed");
    if (frame->type != FRAME_EXITED)
        return fail(err, 0, "it may not send a frame of type %u", frame->type);
    if (frame_number(frame, &exit_code, err) < 0)
        return -1;
    if (exit_code > EXIT_CODE_MAX)
        return fail(err, 0, "%u is not an exit code", exit_code);
    return guest->client->exited(guest->owner, (int)exit_code, err);
}

static void on_wrote(struct mux *mux)
{
    struct guest *guest = mux->owner;
    writer_flush(&guest->writer);
}

static void listen_if_room(void *owner)
{
    struct guest *guest = owner;
    watch_enable(guest->reader, has_room(guest));
    if (guest->has_backlog && has_room(guest))
        watch_poke(guest->reader);
}

static int read_stream(struct guest *guest, struct error *err)
{
    ssize_t got = fd_read_some(guest->instance->from_guest, &guest->input, FRAME_PAYLOAD_MAX);
    if (got < 0 && errno == EAGAIN)
        return 0;
    const char *meaning = guest->instance->end_of_stream;
    if (got <= 0)
        return fail(err, 0, "%s", meaning ? meaning : "its guest process ended");
    guest->heard_ms = uv_now(guest->loop);
    guest->has_backlog = true;
    return 0;
}

/* Room is checked for each frame, since a few bytes can ask for a whole window of reply. */
static int take_frames(struct guest *guest, struct error *err)
{
    uint64_t until_ns = uv_hrtime() + SLICE_NS;
    while (guest->has_backlog && has_room(guest)) {
        int found = mux_receive_one(&guest->mux, &guest->input, err);
        if (found < 0)
            return fail_within(err, "its guest broke the protocol");
        guest->has_backlog = found && guest->input.length;
        if (uv_hrtime() > until_ns)
            break;
    }
    return 0;
}

static void on_readable(void *owner)
{
    struct guest *guest = owner;
    struct error err;
    if ((guest->has_backlog || read_stream(guest, &err) == 0) && take_frames(guest, &err) == 0) {
        listen_if_room(guest);
        return;
    }
    guest_lose(guest, err.message);
}

static void do_in_background(struct guest *guest, uv_work_cb run, uv_after_work_cb done)
{
    thread_queue_work(guest->loop, &guest->work, guest->has_own_thread, run, done);
}

static void start_instance(uv_work_t *work)
{
    struct guest *guest = work->data;
    fd_take_shortage();
    if (guest->egress && egress_prepare(guest->egress, &guest->failure) < 0)
        return;
    const struct backend *backend = guest->backend;
    struct error *err = &guest->failure;
    if (guest->checkout.pool)
        pool_checkout_fill(&guest->checkout, err);
    else
        guest->checkout.instance = backend_start(backend, guest->host, &guest->options->spec, err);
}

static void start_network(struct guest *guest)
{
    const struct network_settings *settings = &guest->options->network;
    json_object_set_new(guest->instance->layers, "network",
                        json_string(network_mode_name(network_mode_of(settings))));
    guest->lacks_certificates = egress_needs_certificates(settings);
    mux_control(&guest->mux, FRAME_NETWORK, (struct span){0});
}

static void on_folders_stop(void *owner, const char *reason)
{
    struct guest *guest = owner;
    if (guest->reader)
        guest_lose(guest, reason);
}

static void on_started(uv_work_t *work, int status)
{
    static const struct mux_ops ops = {on_opened, on_control, on_wrote};
    struct guest *guest = work->data;
    struct instance *instance = guest->instance = guest->checkout.instance;
    if (guest->checkout.pool)
        pool_checkout_close(&guest->checkout);
    if (instance) {
        writer_init(&guest->writer, guest->loop, instance->to_guest, listen_if_room, guest);
        mux_init(&guest->mux, MUX_ENGINE, &guest->writer.queue, &ops, guest);
        guest->reader =
            watch_new(guest->loop, instance->from_guest, UV_READABLE, on_readable, guest);
        watch_enable(guest->reader, true);
        guest->suspendable = (struct suspendable){.backend = guest->backend, .instance = instance};
        suspend_register(&guest->suspendable);
        if (guest->backend->watch)
            guest->backend->watch(instance, guest->loop);
        guest->folders = folder_watch_new(guest->engine, instance, guest->options->spec.disk_bytes,
                                          guest->is_for_this_run, on_folders_stop, guest);
    }
    if (instance && guest->egress)
        start_network(guest);
    guest->client->started(guest->owner, instance ? NULL : &guest->failure);
}

static void on_ready_from_pool(void *owner)
{
    on_started(&((struct guest *)owner)->work, 0);
}

struct guest *guest_open(struct engine *engine, const struct options *options,
                         enum warm_mode warm_mode, const struct guest_client *client, void *owner,
                         struct error *err)
{
    const void *host = engine_host(engine, options->backend, err);
    struct egress *egress = NULL;
    if (!host || (options->spec.has_network &&
                  !(egress = egress_new(&engine->loop, &options->network, err))))
        return NULL;
    struct guest *guest = memory_new(sizeof *guest);
    guest->options = options;
    guest->engine = engine;
    guest->loop = &engine->loop;
    guest->backend = backend_get(options->backend);
    guest->egress = egress;
    guest->host = host;
    guest->client = client;
    guest->owner = owner;
    guest->work.data = guest;
    /* An engine with no pools serves a single command, for which libuv's threads are not worth
     * starting. */
    guest->has_own_thread = guest->backend->is_slow || !engine->pools;
    pool_manager_checkout(engine, options, warm_mode, &guest->checkout);
    guest->is_for_this_run =
        !guest->checkout.instance && warm_mode != WARM_FOR_TURNS && !guest->backend->is_slow;
    if (guest->checkout.instance && !egress)
        defer(guest->loop, &guest->ready_from_pool, on_ready_from_pool, guest);
    else
        do_in_background(guest, start_instance, on_started);
    return guest;
}

const struct usage *guest_measure(struct guest *guest)
{
    guest->backend->measure(guest->instance);
    return &guest->instance->usage;
}

void guest_kill(struct guest *guest)
{
    if (!guest->reader)
        return;
    if (guest->folders)
        folder_watch_before_kill(guest->folders);
    suspend_unregister(&guest->suspendable);
    guest->backend->kill(guest->instance);
    if (guest->backend->unwatch)
        guest->backend->unwatch(guest->instance);
    watch_free(guest->reader);
    guest->reader = NULL;
    if (guest->egress)
        egress_stop(guest->egress);
    mux_finish(&guest->mux);
    writer_finish(&guest->writer);
    buffer_free(&guest->input);
}

void guest_lose(struct guest *guest, const char *reason)
{
    guest->client->lost(guest->owner, reason);
    guest_kill(guest);
}

static void destroy_instance(uv_work_t *work)
{
    struct guest *guest = work->data;
    if (guest->instance)
        guest->backend->destroy(guest->instance);
    folder_watch_finish(guest->folders);
}

static void on_destroyed(uv_work_t *work, int status)
{
    struct guest *guest = work->data;
    guest->removed(guest->owner);
    free(guest);
}

static void destroy(void *owner)
{
    do_in_background(owner, destroy_instance, on_destroyed);
}

static void close_network(void *owner)
{
    struct guest *guest = owner;
    if (guest->egress)
        egress_free(guest->egress, destroy, guest);
    else
        destroy(guest);
}

void guest_close(struct guest *guest, void (*removed)(void *owner))
{
    guest->removed = removed;
    guest_kill(guest);
    if (guest->folders)
        folder_watch_close(guest->folders, close_network);
    else
        close_network(guest);
}
