#include "sandbox/pool/manager.h"

#include "loop/timer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define UNASKED_COUNT 2
#define UNASKED_ENTRIES_MAX 4
#define UNASKED_IDLE_MS 10000

/* One set of options that has been seen lately, or is held. */
struct entry {
    TAILQ_ENTRY(entry) others; /* the last used first */
    struct pool_manager *stock;
    struct buffer key;
    struct line *line; /* NULL until it is used a second time */
    struct timer *idle;
    LIST_HEAD(, pool_reservation) holds;
};

struct pool_reservation {
    LIST_ENTRY(pool_reservation) others;
    struct entry *entry;
    size_t count;
    void (*ready)(void *owner, const struct error *failure);
    void *owner;
};

struct pool_manager {
    struct engine *engine;
    TAILQ_HEAD(, entry) entries;
    bool for_turns;
};

static void drop(struct entry *entry, void (*closed)(void *owner), void *owner)
{
    TAILQ_REMOVE(&entry->stock->entries, entry, others);
    timer_free(entry->idle);
    buffer_free(&entry->key);
    if (entry->line)
        line_close(entry->line, closed, owner);
    free(entry);
}

static void on_idle(void *owner)
{
    struct entry *entry = owner;
    if (LIST_EMPTY(&entry->holds))
        drop(entry, NULL, NULL);
}

static void drop_surplus(struct pool_manager *stock)
{
    size_t unasked = 0;
    for (struct entry *entry = TAILQ_FIRST(&stock->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, others);
        if (LIST_EMPTY(&entry->holds) && ++unasked > UNASKED_ENTRIES_MAX)
            drop(entry, NULL, NULL);
    }
}

static struct entry *find(struct pool_manager *stock, struct span key)
{
    struct entry *entry = TAILQ_FIRST(&stock->entries);
    while (entry && !(entry->key.length == key.length &&
                      memcmp(buffer_data(&entry->key), key.data, key.length) == 0))
        entry = TAILQ_NEXT(entry, others);
    return entry;
}

static struct entry *add(struct pool_manager *stock, struct span key)
{
    struct entry *entry = memory_new(sizeof *entry);
    entry->stock = stock;
    entry->idle = timer_new(&stock->engine->loop, entry);
    buffer_add(&entry->key, key);
    timer_set(entry->idle, UNASKED_IDLE_MS, on_idle);
    TAILQ_INSERT_HEAD(&stock->entries, entry, others);
    drop_surplus(stock);
    return entry;
}

/* A hold may be released by its callback, and the entry with the last of them. */
static void on_changed(void *owner, const struct error *failure)
{
    struct entry *entry = owner;
    for (struct pool_reservation *hold = LIST_FIRST(&entry->holds), *next; hold; hold = next) {
        void (*ready)(void *owner, const struct error *failure) = hold->ready;
        next = LIST_NEXT(hold, others);
        hold->ready = NULL;
        if (ready)
            ready(hold->owner, failure);
    }
}

static size_t held_count(const struct entry *entry)
{
    size_t count = 0;
    for (const struct pool_reservation *hold = LIST_FIRST(&entry->holds); hold;
         hold = LIST_NEXT(hold, others))
        count += hold->count;
    return count;
}

static void open_line(struct entry *entry, const struct options *options, const void *host)
{
    if (!entry->line)
        entry->line = line_new(&entry->stock->engine->loop, options, host, on_changed, entry);
}

/* A sandbox looks through its mounts when it starts, so unasked that is not done early. */
static size_t count_to_keep(const struct entry *entry, const struct options *options,
                            enum warm_mode warm_mode)
{
    size_t held = held_count(entry);
    if (held)
        return warm_mode == WARM_FOR_PYTHON ? held : MIN(held, UNASKED_COUNT);
    return options->spec.mount_count || options->spec.rootfs ? 0 : UNASKED_COUNT;
}

bool pool_manager_checkout(struct engine *engine, const struct options *options,
                           enum warm_mode warm_mode, struct order *order)
{
    struct pool_manager *stock = engine->stock;
    if (!stock)
        return false;
    scoped_buffer key = {0};
    sandbox_config_key(options, &key);
    struct entry *entry = find(stock, buffer_span(&key));
    bool is_wanted = options->uses_templates && !backend_get(options->backend)->is_slow &&
                     (warm_mode != WARM_FOR_TURNS || stock->for_turns);
    if (!entry && is_wanted)
        add(stock, buffer_span(&key));
    if (!entry || (!is_wanted && LIST_EMPTY(&entry->holds)))
        return false;
    TAILQ_REMOVE(&stock->entries, entry, others);
    TAILQ_INSERT_HEAD(&stock->entries, entry, others);
    timer_set(entry->idle, UNASKED_IDLE_MS, on_idle);
    open_line(entry, options, engine->hosts[options->backend]);
    line_keep(entry->line, warm_mode, count_to_keep(entry, options, warm_mode));
    *order = line_order(entry->line, warm_mode);
    return true;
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
    struct entry *entry = find(engine->stock, buffer_span(&key));
    /* What was made unasked may be from before a change that the holder has just made. */
    if (entry && LIST_EMPTY(&entry->holds)) {
        drop(entry, NULL, NULL);
        entry = NULL;
    }
    entry = entry ? entry : add(engine->stock, buffer_span(&key));
    struct pool_reservation *hold = memory_new(sizeof *hold);
    *hold =
        (struct pool_reservation){.entry = entry, .count = count, .ready = ready, .owner = owner};
    LIST_INSERT_HEAD(&entry->holds, hold, others);
    open_line(entry, options, host);
    /* At least one more, so that there is something for this hold to be told of. */
    line_keep(entry->line, WARM_FOR_PYTHON,
              MAX(held_count(entry), line_count(entry->line, WARM_FOR_PYTHON) + 1));
    return hold;
}

size_t pool_reservation_count(const struct pool_reservation *hold)
{
    return line_count(hold->entry->line, WARM_FOR_PYTHON);
}

void pool_reservation_release(struct pool_reservation *hold, void (*released)(void *owner),
                              void *owner)
{
    struct entry *entry = hold->entry;
    LIST_REMOVE(hold, others);
    free(hold);
    if (LIST_EMPTY(&entry->holds))
        drop(entry, released, owner);
    else if (released)
        released(owner);
}

void pool_manager_open(struct engine *engine, bool for_turns)
{
    engine->stock = memory_new(sizeof *engine->stock);
    engine->stock->engine = engine;
    engine->stock->for_turns = for_turns;
    TAILQ_INIT(&engine->stock->entries);
}

void pool_manager_close(struct engine *engine)
{
    if (!engine->stock)
        return;
    for (struct entry *entry = TAILQ_FIRST(&engine->stock->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, others);
        for (struct pool_reservation *hold = LIST_FIRST(&entry->holds), *after; hold;
             hold = after) {
            after = LIST_NEXT(hold, others);
            free(hold);
        }
        drop(entry, NULL, NULL);
    }
    free(engine->stock);
    engine->stock = NULL;
}
