/* The sandboxes that an SDK has open. Each is known by the id of the request that opened it. */
#include "front/rpc/peer.h"
#include "front/rpc/request.h"
#include "sandbox/run/run.h"

#include <stdlib.h>

struct remote_sandbox {
    LIST_ENTRY(remote_sandbox) siblings;
    json_int_t id;
    struct sandbox *sandbox;
};

/* A request that needs only a moment of a running sandbox. */
struct errand {
    struct exchange exchange;
    struct task task;
    struct sandbox *sandbox;
    json_t *(*act)(struct sandbox *sandbox, struct guest *guest);
};

static struct remote_sandbox *find(struct peer *peer, json_int_t id)
{
    struct remote_sandbox *remote = LIST_FIRST(&peer->sandboxes);
    while (remote && remote->id != id)
        remote = LIST_NEXT(remote, siblings);
    return remote;
}

static struct remote_sandbox *named_by(struct peer *peer, const struct message *message)
{
    const json_t *id = json_object_get(message->header, "sandbox");
    return json_is_integer(id) ? find(peer, json_integer_value(id)) : NULL;
}

struct sandbox *remote_session(struct peer *peer, const struct message *message, struct error *err)
{
    struct remote_sandbox *remote = named_by(peer, message);
    if (!remote)
        error_set(err, ERROR_SANDBOX, 0, "the sandbox is closed");
    return remote ? remote->sandbox : NULL;
}

static void forget(struct remote_sandbox *remote, void (*closed)(void *owner), void *owner)
{
    sandbox_close(remote->sandbox, closed, owner);
    LIST_REMOVE(remote, siblings);
    free(remote);
}

static void run_errand(void *owner, struct guest *guest, const struct error *failure)
{
    struct errand *errand = owner;
    struct exchange *exchange = &errand->exchange;
    struct remote_sandbox *opening = find(exchange->peer, exchange->id);
    if (failure)
        exchange_send_error(exchange, failure, 0);
    else
        exchange_send(exchange, "done", errand->act(errand->sandbox, guest), NULL, 0);
    sandbox_done(errand->sandbox, &errand->task);
    if (failure && opening && opening->sandbox == errand->sandbox)
        forget(opening, NULL, NULL);
    exchange_end(exchange);
}

static int send_on_errand(struct peer *peer, const struct message *message, struct sandbox *sandbox,
                          enum task_queue queue, json_t *(*act)(struct sandbox *, struct guest *))
{
    static const struct task_ops ops = {.begin = run_errand};
    if (!sandbox)
        return -1;
    struct errand *errand = exchange_new(peer, message, NULL, sizeof *errand);
    errand->task = (struct task){.ops = &ops, .owner = errand};
    errand->sandbox = sandbox;
    errand->act = act;
    sandbox_submit(sandbox, queue, &errand->task);
    return 0;
}

static json_t *describe(struct sandbox *sandbox, struct guest *guest)
{
    const struct instance *instance = guest->instance;
    const struct sandbox_spec *spec = &sandbox->options.spec;
    scoped_strings writable = {0};
    for (size_t i = 0; i < spec->mount_count; i++) {
        char *real = spec->mounts[i].writable ? realpath(spec->mounts[i].host, NULL) : NULL;
        if (real)
            strings_add(&writable, real);
    }
    // clang-format off
    return json_pack("{so? sb sb so so}",
        "python", instance->python ? value_from_name(span_of(instance->python)) : NULL,
        "python_is_writable", instance->python_is_writable,
        "python_is_foreign", instance->python_is_foreign,
        "writable", value_from_names(&writable),
        "layers", json_copy(instance->layers));
    // clang-format on
}

int remote_open(struct peer *peer, struct message *message, struct error *err)
{
    json_int_t id = json_integer_value(json_object_get(message->header, "id"));
    scoped(options_free) struct options options;
    options_init(&options);
    if (find(peer, id))
        return fail_config(err, 0, "an open sandbox has that id");
    if (request_read_options(message->header, &options, err) < 0 ||
        run_check_options(&options, err) < 0)
        return -1;
    struct remote_sandbox *remote = memory_new(sizeof *remote);
    remote->id = id;
    remote->sandbox = sandbox_new(peer->engine, &options, true);
    if (json_is_true(json_object_get(message->header, "again")))
        strings_add(&remote->sandbox->notes,
                    string_copy("The sandbox was lost before this run: its engine ended. It has "
                                "been opened again, without its variables and its own files."));
    LIST_INSERT_HEAD(&peer->sandboxes, remote, siblings);
    return send_on_errand(peer, message, remote->sandbox, QUEUE_RUNS, describe);
}

static json_t *measure(struct sandbox *sandbox, struct guest *guest)
{
    const struct usage *usage = guest_measure(guest);
    // clang-format off
    return json_pack("{s{sI sI sI sI sI}}", "stats",
        "memory_bytes", (json_int_t)usage->memory_bytes,
        "peak_memory_bytes", (json_int_t)usage->peak_memory_bytes,
        "disk_bytes", (json_int_t)usage->disk_bytes,
        "cpu_ms", (json_int_t)(usage->cpu_us / 1000),
        "processes", (json_int_t)usage->processes);
    // clang-format on
}

int remote_stats(struct peer *peer, struct message *message, struct error *err)
{
    return send_on_errand(peer, message, remote_session(peer, message, err), QUEUE_QUERIES,
                          measure);
}

int remote_interrupt(struct peer *peer, struct message *message, struct error *err)
{
    struct sandbox *sandbox = remote_session(peer, message, err);
    if (!sandbox)
        return -1;
    sandbox_interrupt(sandbox);
    exchange_finish(exchange_new(peer, message, NULL, sizeof(struct exchange)));
    return 0;
}

static json_t *discard(struct sandbox *sandbox, struct guest *guest)
{
    sandbox_discard(sandbox);
    return NULL;
}

int remote_reset(struct peer *peer, struct message *message, struct error *err)
{
    struct sandbox *sandbox = remote_session(peer, message, err);
    if (sandbox)
        sandbox_interrupt(sandbox);
    return send_on_errand(peer, message, sandbox, QUEUE_RUNS, discard);
}

int remote_close(struct peer *peer, struct message *message, struct error *err)
{
    struct remote_sandbox *remote = named_by(peer, message);
    struct exchange *exchange = exchange_new(peer, message, NULL, sizeof *exchange);
    if (remote)
        forget(remote, exchange_finish, exchange);
    else
        exchange_finish(exchange);
    return 0;
}

void remote_close_all(struct peer *peer)
{
    for (struct remote_sandbox *remote = LIST_FIRST(&peer->sandboxes), *next; remote;
         remote = next) {
        next = LIST_NEXT(remote, siblings);
        forget(remote, NULL, NULL);
    }
}
