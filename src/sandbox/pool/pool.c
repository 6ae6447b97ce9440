#include "sandbox/pool/pool.h"

#include "loop/thread.h"
#include "loop/timer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Forks share their template's addresses and hash seed, so no template lasts long. */
#define TEMPLATE_AGE_MAX_MS 60000
#define RETRY_AFTER_DEATH_MS 100
/* A short run ends sooner if it does not share the cores with the making of its successor. */
#define REFILL_DELAY_MS 8

/* A template, for as long as the line or an order has it. */
struct template_ref {
    struct template *template;
    size_t users;
};

struct ready_list {
    struct instance **items; /* oldest first */
    size_t count, coming, wanted;
    bool is_failing; /* and is left alone until the next order */
};

struct pool {
    uv_loop_t *loop;
    struct sandbox_config config;
    struct ready_list ready_lists[WARM_MODE_COUNT];
    struct template_ref *ref; /* may be NULL */
    bool is_moulding, is_closed;
    uint64_t next_mould_ms;
    struct timer *timer;
    size_t users; /* its owner, and each order and chore */
    void (*changed)(void *owner, const struct error *failure);
    void (*closed)(void *owner);
    void *owner;
};

/* Work that blocks. */
struct work_item {
    uv_work_t work;
    struct pool *pool;
    struct pool_checkout checkout;
    struct template *template;
    struct error failure;
};

static void refill(void *owner);

static void pool_leave(struct pool *pool)
{
    if (--pool->users)
        return;
    if (pool->closed)
        pool->closed(pool->owner);
    sandbox_config_free(&pool->config);
    free(pool);
}

static void start_chore(struct work_item given, bool is_slow, uv_work_cb run, uv_after_work_cb done)
{
    struct work_item *chore = memcpy(memory_new(sizeof *chore), &given, sizeof given);
    chore->work.data = chore;
    chore->pool->users++;
    thread_queue_work(chore->pool->loop, &chore->work, is_slow, run, done);
}

static void end_chore(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    pool_leave(chore->pool);
    free(chore);
}

static void remove_things(uv_work_t *work)
{
    struct work_item *chore = work->data;
    const struct backend *backend = chore->pool->config.backend;
    if (chore->template)
        backend->templates->stop(chore->template);
    else
        backend->destroy(chore->checkout.instance);
}

static void discard(struct pool *pool, struct instance *instance)
{
    const struct backend *backend = pool->config.backend;
    backend->kill(instance);
    start_chore((struct work_item){.pool = pool, .checkout.instance = instance}, backend->is_slow,
                remove_things, end_chore);
}

static void template_ref_leave(struct pool *pool, struct template_ref *ref)
{
    if (!ref || --ref->users)
        return;
    start_chore((struct work_item){.pool = pool, .template = ref->template}, false, remove_things,
                end_chore);
    free(ref);
}

static void replace_mould(struct pool *pool, struct template *template, uint64_t lasting_ms)
{
    template_ref_leave(pool, pool->ref);
    pool->ref = template ? memory_new(sizeof *pool->ref) : NULL;
    if (template)
        *pool->ref = (struct template_ref){template, 1};
    pool->next_mould_ms = uv_now(pool->loop) + lasting_ms;
}

static void start_template(uv_work_t *work)
{
    struct work_item *chore = work->data;
    chore->template = sandbox_config_start_template(&chore->pool->config, &chore->failure);
}

/* With no template, runners start cold. One that failed by `preload` will say so then. */
static void on_template(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    struct pool *pool = chore->pool;
    pool->is_moulding = false;
    replace_mould(pool, chore->template, TEMPLATE_AGE_MAX_MS);
    if (pool->is_closed)
        replace_mould(pool, NULL, 0);
    else
        refill(pool);
    end_chore(work, 0);
}

static void renew_mould(struct pool *pool, enum warm_mode warm_mode)
{
    if (warm_mode == WARM_FOR_COMMAND || !pool->config.allows_template || pool->is_moulding ||
        uv_now(pool->loop) < pool->next_mould_ms)
        return;
    pool->is_moulding = true;
    start_chore((struct work_item){.pool = pool}, true, start_template, on_template);
}

static struct pool_checkout open_order(struct pool *pool, enum warm_mode warm_mode,
                                       struct instance *ready)
{
    struct template_ref *ref = ready ? NULL : pool->ref;
    pool->users++;
    if (ref)
        ref->users++;
    return (struct pool_checkout){ready, pool, ref, ref ? ref->template : NULL, warm_mode};
}

void pool_checkout_fill(struct pool_checkout *checkout, struct error *err)
{
    if (!checkout->instance)
        checkout->instance = sandbox_config_make(&checkout->pool->config, checkout->warm_mode,
                                                 &checkout->template, err);
}

void pool_checkout_close(struct pool_checkout *checkout)
{
    struct pool *pool = checkout->pool;
    if (checkout->ref && !checkout->template && checkout->ref == pool->ref)
        replace_mould(pool, NULL, RETRY_AFTER_DEATH_MS);
    template_ref_leave(pool, checkout->ref);
    pool_leave(pool);
}

static void make_ahead(uv_work_t *work)
{
    struct work_item *chore = work->data;
    pool_checkout_fill(&chore->checkout, &chore->failure);
}

static void on_made(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    struct pool *pool = chore->pool;
    struct instance *instance = chore->checkout.instance;
    struct ready_list *list = &pool->ready_lists[chore->checkout.warm_mode];
    pool_checkout_close(&chore->checkout);
    list->coming--;
    list->is_failing = !instance;
    if (instance && pool->is_closed) {
        discard(pool, instance);
    } else if (instance) {
        list->items = memory_resize(list->items, list->count + 1, sizeof(struct instance *));
        list->items[list->count++] = instance;
        pool->config.backend->watch(instance, pool->loop);
    }
    if (!pool->is_closed)
        pool->changed(pool->owner, instance ? NULL : &chore->failure);
    end_chore(work, 0);
}

static void refill(void *owner)
{
    struct pool *pool = owner;
    for (enum warm_mode warm_mode = 0; warm_mode < WARM_MODE_COUNT; warm_mode++) {
        struct ready_list *list = &pool->ready_lists[warm_mode];
        bool awaits_template = warm_mode != WARM_FOR_COMMAND && pool->is_moulding && !pool->ref;
        for (; !awaits_template && !list->is_failing && list->count + list->coming < list->wanted;
             list->coming++)
            start_chore(
                (struct work_item){.pool = pool, .checkout = open_order(pool, warm_mode, NULL)},
                pool->config.backend->is_slow, make_ahead, on_made);
    }
}

static struct instance *take_oldest(struct pool *pool, struct ready_list *list)
{
    struct instance *instance = list->items[0];
    memmove(list->items, list->items + 1, --list->count * sizeof(struct instance *));
    pool->config.backend->unwatch(instance);
    return instance;
}

static bool has_ended(const struct instance *instance)
{
    return poll(&(struct pollfd){instance->from_guest, POLLRDHUP, 0}, 1, 0) != 0;
}

struct pool_checkout pool_checkout(struct pool *pool, enum warm_mode warm_mode)
{
    struct ready_list *list = &pool->ready_lists[warm_mode];
    struct instance *ready = NULL;
    while (!ready && list->count) {
        ready = take_oldest(pool, list);
        if (has_ended(ready)) {
            discard(pool, ready);
            ready = NULL;
        }
    }
    list->is_failing = false;
    renew_mould(pool, warm_mode);
    timer_set(pool->timer, list->count ? REFILL_DELAY_MS : 0, refill);
    return open_order(pool, warm_mode, ready);
}

void pool_keep(struct pool *pool, enum warm_mode warm_mode, size_t count)
{
    pool->ready_lists[warm_mode].wanted = count;
    pool->ready_lists[warm_mode].is_failing = false;
    renew_mould(pool, warm_mode);
    timer_defer(pool->timer, refill);
}

size_t pool_count(const struct pool *pool, enum warm_mode warm_mode)
{
    return pool->ready_lists[warm_mode].count;
}

struct pool *pool_new(uv_loop_t *loop, const struct options *options, const void *host,
                      void (*changed)(void *owner, const struct error *failure), void *owner)
{
    struct pool *pool = memory_new(sizeof *pool);
    *pool = (struct pool){.loop = loop,
                          .timer = timer_new(loop, pool),
                          .users = 1,
                          .changed = changed,
                          .owner = owner};
    sandbox_config_init(&pool->config, options, host);
    return pool;
}

void pool_close(struct pool *pool, void (*closed)(void *owner), void *owner)
{
    pool->is_closed = true;
    pool->closed = closed;
    pool->owner = owner;
    timer_free(pool->timer);
    replace_mould(pool, NULL, 0);
    for (struct ready_list *list = pool->ready_lists; list < pool->ready_lists + WARM_MODE_COUNT;
         list++) {
        while (list->count)
            discard(pool, take_oldest(pool, list));
        free(list->items);
    }
    pool_leave(pool);
}
