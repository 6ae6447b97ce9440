#include "sandbox/pool/manager.h"

#include "base/map.h"
#include "loop/timer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#define AUTOMATIC_COUNT 2
#define AUTOMATIC_ENTRIES_MAX 4
#define AUTOMATIC_IDLE_MS 10000

/* One set of options that has been used recently, or has a reservation. */
struct entry {
    TAILQ_ENTRY(entry) link; /* the last used first */
    struct pool_manager *manager;
    struct buffer key;
    struct pool *pool; /* NULL until it is used a second time */
    struct timer *idle;
    LIST_HEAD(, pool_reservation) reservations;
};

struct pool_reservation {
    LIST_ENTRY(pool_reservation) link;
    struct entry *entry;
    size_t count;
    void (*ready)(void *owner, const struct error *failure);
    void *owner;
};

struct pool_manager {
    struct engine *engine;
    TAILQ_HEAD(, entry) entries;
    struct map by_key;
    bool for_turns;
};

static void drop(struct entry *entry, void (*closed)(void *owner), void *owner)
{
    TAILQ_REMOVE(&entry->manager->entries, entry, link);
    map_remove(&entry->manager->by_key, buffer_span(&entry->key), entry);
    timer_free(entry->idle);
    buffer_free(&entry->key);
    if (entry->pool)
        pool_close(entry->pool, closed, owner);
    free(entry);
}

static void on_idle(void *owner)
{
    struct entry *entry = owner;
    if (LIST_EMPTY(&entry->reservations))
        drop(entry, NULL, NULL);
}

static void drop_least_recent(struct pool_manager *manager)
{
    size_t automatic = 0;
    for (struct entry *entry = TAILQ_FIRST(&manager->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (LIST_EMPTY(&entry->reservations) && ++automatic > AUTOMATIC_ENTRIES_MAX)
            drop(entry, NULL, NULL);
    }
}

static struct entry *add(struct pool_manager *manager, struct span key)
{
    struct entry *entry = memory_new(sizeof *entry);
    entry->manager = manager;
    entry->idle = timer_new(&manager->engine->loop, entry);
    buffer_add(&entry->key, key);
    map_set(&manager->by_key, key, entry);
    timer_set(entry->idle, AUTOMATIC_IDLE_MS, on_idle);
    TAILQ_INSERT_HEAD(&manager->entries, entry, link);
    drop_least_recent(manager);
    return entry;
}

/* A reservation may be released by its callback, and the entry with the last of them. */
static void on_changed(void *owner, const struct error *failure)
{
    struct entry *entry = owner;
    for (struct pool_reservation *reservation = LIST_FIRST(&entry->reservations), *next;
         reservation; reservation = next) {
        void (*ready)(void *owner, const struct error *failure) = reservation->ready;
        next = LIST_NEXT(reservation, link);
        reservation->ready = NULL;
        if (ready)
            ready(reservation->owner, failure);
    }
}

static size_t reserved_count(const struct entry *entry)
{
    size_t count = 0;
    const struct pool_reservation *reservation;
    LIST_FOREACH (reservation, &entry->reservations, link)
        count += reservation->count;
    return count;
}

static void open_pool(struct entry *entry, const struct options *options, const void *host)
{
    if (!entry->pool)
        entry->pool = pool_new(&entry->manager->engine->loop, options, host, on_changed, entry);
}

/* A sandbox scans its mounts when it starts. They may change before it is used, so one with mounts
 * is started early only for a reservation. */
static size_t count_to_keep(const struct entry *entry, const struct options *options,
                            enum warm_mode warm_mode)
{
    size_t reserved = reserved_count(entry);
    if (reserved)
        return warm_mode == WARM_FOR_PYTHON ? reserved : MIN(reserved, AUTOMATIC_COUNT);
    return options->spec.mount_count || options->spec.rootfs ? 0 : AUTOMATIC_COUNT;
}

void pool_manager_checkout(struct engine *engine, const struct options *options,
                           enum warm_mode warm_mode, struct pool_checkout *checkout)
{
    struct pool_manager *manager = engine->pools;
    if (!manager)
        return;
    scoped_buffer key = {0};
    sandbox_config_key(options, &key);
    struct entry *entry = map_get(&manager->by_key, buffer_span(&key));
    bool is_wanted = options->uses_templates && !backend_get(options->backend)->is_slow &&
                     (warm_mode != WARM_FOR_TURNS || manager->for_turns);
    if (!entry && is_wanted)
        add(manager, buffer_span(&key));
    if (!entry || (!is_wanted && LIST_EMPTY(&entry->reservations)))
        return;
    TAILQ_REMOVE(&manager->entries, entry, link);
    TAILQ_INSERT_HEAD(&manager->entries, entry, link);
    timer_set(entry->idle, AUTOMATIC_IDLE_MS, on_idle);
    open_pool(entry, options, engine->hosts[options->backend]);
    pool_keep(entry->pool, warm_mode, count_to_keep(entry, options, warm_mode));
    *checkout = pool_checkout(entry->pool, warm_mode);
}

struct pool_reservation *pool_reserve(struct engine *engine, struct options *options, size_t count,
                                      void (*ready)(void *owner, const struct error *failure),
                                      void *owner, struct error *err)
{
    options_finish(options);
    const void *host = engine_host(engine, options->backend, err);
    if (!host)
        return NULL;
    scoped_buffer key = {0};
    sandbox_config_key(options, &key);
    struct entry *entry = map_get(&engine->pools->by_key, buffer_span(&key));
    /* An automatic pool's sandboxes may be older than a change that the caller has just made. */
    if (entry && LIST_EMPTY(&entry->reservations)) {
        drop(entry, NULL, NULL);
        entry = NULL;
    }
    entry = entry ? entry : add(engine->pools, buffer_span(&key));
    struct pool_reservation *reservation = memory_new(sizeof *reservation);
    *reservation =
        (struct pool_reservation){.entry = entry, .count = count, .ready = ready, .owner = owner};
    LIST_INSERT_HEAD(&entry->reservations, reservation, link);
    open_pool(entry, options, host);
    /* At least one more, so that the `ready` callback is sure to be called. */
    pool_keep(entry->pool, WARM_FOR_PYTHON,
              MAX(reserved_count(entry), pool_count(entry->pool, WARM_FOR_PYTHON) + 1));
    return reservation;
}

size_t pool_reservation_count(const struct pool_reservation *reservation)
{
    return pool_count(reservation->entry->pool, WARM_FOR_PYTHON);
}

void pool_reservation_release(struct pool_reservation *reservation, void (*released)(void *owner),
                              void *owner)
{
    struct entry *entry = reservation->entry;
    LIST_REMOVE(reservation, link);
    free(reservation);
    if (LIST_EMPTY(&entry->reservations))
        drop(entry, released, owner);
    else if (released)
        released(owner);
}

void pool_manager_open(struct engine *engine, bool for_turns)
{
    engine->pools = memory_new(sizeof *engine->pools);
    engine->pools->engine = engine;
    engine->pools->for_turns = for_turns;
    TAILQ_INIT(&engine->pools->entries);
}

void pool_manager_close(struct engine *engine)
{
    if (!engine->pools)
        return;
    for (struct entry *entry = TAILQ_FIRST(&engine->pools->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        for (struct pool_reservation *reservation = LIST_FIRST(&entry->reservations), *after;
             reservation; reservation = after) {
            after = LIST_NEXT(reservation, link);
            free(reservation);
        }
        drop(entry, NULL, NULL);
    }
    free(engine->pools);
    engine->pools = NULL;
}
