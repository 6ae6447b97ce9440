/* The sandboxes that an SDK has open. Each is known by the id of the request that opened it. */
#include "front/rpc/peer.h"
#include "front/rpc/request.h"
#include "sandbox/run.h"

#include <stdlib.h>

struct remote_sandbox {
    LIST_ENTRY(remote_sandbox) siblings;
    json_int_t id;
    struct session *session;
};

/* A request that needs only a moment of a running sandbox. */
struct errand {
    struct exchange exchange;
    struct task task;
    struct session *session;
    json_t *(*act)(struct session *session, struct sandbox *sandbox);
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

struct session *remote_session(struct peer *peer, const struct message *message, struct error *err)
{
    struct remote_sandbox *remote = named_by(peer, message);
    if (!remote)
        error_set(err, ERROR_SANDBOX, 0, "the sandbox is closed");
    return remote ? remote->session : NULL;
}

static void forget(struct remote_sandbox *remote, void (*closed)(void *owner), void *owner)
{
    session_close(remote->session, closed, owner);
    LIST_REMOVE(remote, siblings);
    free(remote);
}

static void run_errand(void *owner, struct sandbox *sandbox, const struct error *failure)
{
    struct errand *errand = owner;
    struct exchange *exchange = &errand->exchange;
    struct remote_sandbox *opening = find(exchange->peer, exchange->id);
    if (failure)
        exchange_send_error(exchange, failure, 0);
    else
        exchange_send(exchange, "done", errand->act(errand->session, sandbox), NULL, 0);
    session_done(errand->session, &errand->task);
    if (failure && opening && opening->session == errand->session)
        forget(opening, NULL, NULL);
    exchange_end(exchange);
}

static int send_on_errand(struct peer *peer, const struct message *message, struct session *session,
                          enum lane lane, json_t *(*act)(struct session *, struct sandbox *))
{
    static const struct task_ops ops = {.begin = run_errand};
    if (!session)
        return -1;
    struct errand *errand = exchange_new(peer, message, NULL, sizeof *errand);
    errand->task = (struct task){.ops = &ops, .owner = errand};
    errand->session = session;
    errand->act = act;
    session_submit(session, lane, &errand->task);
    return 0;
}

static json_t *describe(struct session *session, struct sandbox *sandbox)
{
    const struct instance *instance = sandbox->instance;
    const struct sandbox_spec *spec = &session->options.spec;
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
    remote->session = session_new(peer->engine, &options, true);
    if (json_is_true(json_object_get(message->header, "again")))
        strings_add(&remote->session->notes,
                    string_copy("The sandbox was lost before this run: its engine ended. It has "
                                "been opened again, without its variables and its own files."));
    LIST_INSERT_HEAD(&peer->sandboxes, remote, siblings);
    return send_on_errand(peer, message, remote->session, LANE_RUNS, describe);
}

static json_t *measure(struct session *session, struct sandbox *sandbox)
{
    const struct usage *usage = sandbox_measure(sandbox);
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
    return send_on_errand(peer, message, remote_session(peer, message, err), LANE_QUERIES, measure);
}

int remote_interrupt(struct peer *peer, struct message *message, struct error *err)
{
    struct session *session = remote_session(peer, message, err);
    if (!session)
        return -1;
    session_interrupt(session);
    exchange_finish(exchange_new(peer, message, NULL, sizeof(struct exchange)));
    return 0;
}

static json_t *discard(struct session *session, struct sandbox *sandbox)
{
    session_discard(session);
    return NULL;
}

int remote_reset(struct peer *peer, struct message *message, struct error *err)
{
    struct session *session = remote_session(peer, message, err);
    if (session)
        session_interrupt(session);
    return send_on_errand(peer, message, session, LANE_RUNS, discard);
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
