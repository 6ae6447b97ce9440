/* The pools that an SDK has open. Each is known by the id of the request that opened it. */
#include "front/rpc/peer.h"
#include "front/rpc/request.h"
#include "sandbox/run/run.h"
#include "json/read.h"

#include <stdlib.h>

#define SIZE_MAX_HELD 2048

struct remote_pool {
    LIST_ENTRY(remote_pool) siblings;
    json_int_t id;
    struct pool_reservation *hold;
    struct exchange *opening; /* until the first sandbox is ready */
};

static struct remote_pool *find(struct peer *peer, const json_t *id)
{
    struct remote_pool *pool = json_is_integer(id) ? LIST_FIRST(&peer->pools) : NULL;
    while (pool && pool->id != json_integer_value(id))
        pool = LIST_NEXT(pool, siblings);
    return pool;
}

static void forget(struct remote_pool *pool, const struct error *reason, struct exchange *closing)
{
    static const struct error closed = {ERROR_SANDBOX, "the pool is closed"};
    if (pool->opening) {
        exchange_send_error(pool->opening, reason ? reason : &closed, 0);
        exchange_end(pool->opening);
    }
    pool_reservation_release(pool->hold, closing ? exchange_finish : NULL, closing);
    LIST_REMOVE(pool, siblings);
    free(pool);
}

static void on_ready(void *owner, const struct error *failure)
{
    struct remote_pool *pool = owner;
    if (failure) {
        forget(pool, failure, NULL);
        return;
    }
    exchange_finish(pool->opening);
    pool->opening = NULL;
}

int remote_open_pool(struct peer *peer, struct message *message, struct error *err)
{
    const json_t *id = json_object_get(message->header, "id");
    scoped(options_free) struct options options;
    options_init(&options);
    uint64_t size;
    if (find(peer, id))
        return fail_config(err, 0, "an open pool has that id");
    if (read_count(json_object_get(message->header, "size"), 1, SIZE_MAX_HELD, &size, err) < 0)
        return fail_within(err, "size");
    if (request_read_options(message->header, &options, err) < 0 ||
        run_check_options(&options, err) < 0)
        return -1;
    struct remote_pool *pool = memory_new(sizeof *pool);
    pool->id = json_integer_value(id);
    if (!(pool->hold = pool_reserve(peer->engine, &options, size, on_ready, pool, err))) {
        free(pool);
        return -1;
    }
    pool->opening = exchange_new(peer, message, NULL, sizeof *pool->opening);
    LIST_INSERT_HEAD(&peer->pools, pool, siblings);
    return 0;
}

int remote_count_pool(struct peer *peer, struct message *message, struct error *err)
{
    const struct remote_pool *pool = find(peer, json_object_get(message->header, "pool"));
    peer_send_done(
        peer, message,
        json_pack("{sI}", "ready", (json_int_t)(pool ? pool_reservation_count(pool->hold) : 0)));
    return 0;
}

int remote_close_pool(struct peer *peer, struct message *message, struct error *err)
{
    struct remote_pool *pool = find(peer, json_object_get(message->header, "pool"));
    if (pool)
        forget(pool, NULL, exchange_new(peer, message, NULL, sizeof(struct exchange)));
    else
        peer_send_done(peer, message, NULL);
    return 0;
}

void remote_close_pools(struct peer *peer)
{
    for (struct remote_pool *pool = LIST_FIRST(&peer->pools), *next; pool; pool = next) {
        next = LIST_NEXT(pool, siblings);
        forget(pool, NULL, NULL);
    }
}
