/* Pools: sandboxes that are kept ready for runs with the same options. */
#include "service/operations/handlers.h"

#include "sandbox/pool/manager.h"
#include "sandbox/run/run.h"

#include <stdlib.h>

#define POOL_SIZE_MAX 2048

struct pool_entry {
    struct owner *owner;
    char *name;
    struct pool_reservation *reservation;
    struct operation *opening; /* until the first sandbox is ready */
};

static struct pool_entry *find(const struct operation *operation)
{
    return map_get(&operation->principal.owner->pools, span_of(operation->request->target));
}

static void answer(void *operation)
{
    operation_answer(operation, NULL);
}

/* `reason` and `closing` may be NULL. */
static void close_pool(struct pool_entry *pool, const struct error *reason,
                       struct operation *closing)
{
    static const struct error closed = {ERROR_SANDBOX, "the pool is closed"};
    map_remove(&pool->owner->pools, span_of(pool->name), pool);
    if (pool->opening)
        operation_finish(pool->opening, (struct outcome){.failure = reason ? reason : &closed});
    pool_reservation_release(pool->reservation, closing ? answer : NULL, closing);
    free(pool->name);
    free(pool);
}

static void on_ready(void *owner, const struct error *failure)
{
    struct pool_entry *pool = owner;
    struct operation *opening = pool->opening;
    if (failure) {
        close_pool(pool, failure, NULL);
        return;
    }
    pool->opening = NULL;
    answer(opening);
}

int pools_open(struct operation *operation, struct error *err)
{
    scoped(options_free) struct options options;
    options_init(&options);
    uint64_t size;
    if (find(operation))
        return refuse(operation, REFUSAL_CONFLICT, err, "an open pool has that id");
    if (read_count(operation_param(operation, "size"), 1, POOL_SIZE_MAX, &size, err) < 0)
        return fail_within(err, "size");
    if (params_read_options(operation, &options, err) < 0 || run_check_options(&options, err) < 0)
        return -1;
    struct pool_entry *pool = memory_new(sizeof *pool);
    pool->reservation =
        pool_reserve(&operation->service->engine, &options, size, on_ready, pool, err);
    if (!pool->reservation) {
        free(pool);
        return -1;
    }
    pool->owner = operation->principal.owner;
    pool->name = string_copy(operation->request->target);
    pool->opening = operation;
    map_set(&pool->owner->pools, span_of(pool->name), pool);
    return 0;
}

int pools_count(struct operation *operation, struct error *err)
{
    const struct pool_entry *pool = find(operation);
    size_t count = pool ? pool_reservation_count(pool->reservation) : 0;
    return operation_answer(operation, json_pack("{sI}", "ready", (json_int_t)count));
}

int pools_close(struct operation *operation, struct error *err)
{
    struct pool_entry *pool = find(operation);
    if (!pool)
        return operation_answer(operation, NULL);
    close_pool(pool, NULL, operation);
    return 0;
}

void owner_close_pools(struct owner *owner)
{
    for (struct pool_entry *pool; (pool = map_any(&owner->pools));)
        close_pool(pool, NULL, NULL);
}
