#include "sandbox/pool/pool.h"

#include "loop/thread.h"
#include "loop/timer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Forks share their template's addresses and hash seed, so no template lasts long. */
#define TEMPLATE_AGE_MAX_MS 60000
#define RETRY_AFTER_DEATH_MS 100
/* A short run ends sooner if it does not share the cores with the making of its successor. */
#define REFILL_DELAY_MS 8

/* A template, with a reference for the pool and for each checkout that uses it. */
struct template_ref {
    struct template *template;
    size_t ref_count;
};

struct ready_list {
    struct instance **items; /* oldest first */
    size_t count, starting, wanted;
    bool is_failing; /* and is left alone until the next checkout */
};

struct pool {
    uv_loop_t *loop;
    struct sandbox_config config;
    struct ready_list ready_lists[WARM_MODE_COUNT];
    struct template_ref *ref; /* may be NULL */
    bool is_starting_template, is_closed;
    uint64_t next_template_ms;
    struct timer *timer;
    size_t ref_count; /* its owner, and each checkout and job */
    void (*changed)(void *owner, const struct error *failure);
    void (*closed)(void *owner);
    void *owner;
};

/* Work for another thread. */
struct pool_job {
    uv_work_t work;
    struct pool *pool;
    struct pool_checkout checkout;
    struct template *template;
    struct error failure;
};

static void refill(void *owner);

static void pool_unref(struct pool *pool)
{
    if (--pool->ref_count)
        return;
    if (pool->closed)
        pool->closed(pool->owner);
    sandbox_config_free(&pool->config);
    free(pool);
}

static void start_job(struct pool_job given, bool is_slow, uv_work_cb run, uv_after_work_cb done)
{
    struct pool_job *job = memcpy(memory_new(sizeof *job), &given, sizeof given);
    job->work.data = job;
    job->pool->ref_count++;
    thread_queue_work(job->pool->loop, &job->work, is_slow, run, done);
}

static void end_job(uv_work_t *work, int status)
{
    struct pool_job *job = work->data;
    pool_unref(job->pool);
    free(job);
}

static void destroy_in_background(uv_work_t *work)
{
    struct pool_job *job = work->data;
    const struct backend *backend = job->pool->config.backend;
    if (job->template)
        backend->templates->stop(job->template);
    else
        backend->destroy(job->checkout.instance);
}

static void discard(struct pool *pool, struct instance *instance)
{
    const struct backend *backend = pool->config.backend;
    backend->kill(instance);
    start_job((struct pool_job){.pool = pool, .checkout.instance = instance}, backend->is_slow,
              destroy_in_background, end_job);
}

static void template_unref(struct pool *pool, struct template_ref *ref)
{
    if (!ref || --ref->ref_count)
        return;
    start_job((struct pool_job){.pool = pool, .template = ref->template}, false,
              destroy_in_background, end_job);
    free(ref);
}

static void replace_template(struct pool *pool, struct template *template, uint64_t lifetime_ms)
{
    template_unref(pool, pool->ref);
    pool->ref = template ? memory_new(sizeof *pool->ref) : NULL;
    if (template)
        *pool->ref = (struct template_ref){template, 1};
    pool->next_template_ms = uv_now(pool->loop) + lifetime_ms;
}

static void start_template(uv_work_t *work)
{
    struct pool_job *job = work->data;
    job->template = sandbox_config_start_template(&job->pool->config, &job->failure);
}

/* With no template, each runner starts a new interpreter. If `preload` made the template fail, that
 * runner reports it. */
static void on_template(uv_work_t *work, int status)
{
    struct pool_job *job = work->data;
    struct pool *pool = job->pool;
    pool->is_starting_template = false;
    replace_template(pool, job->template, TEMPLATE_AGE_MAX_MS);
    if (pool->is_closed)
        replace_template(pool, NULL, 0);
    else
        refill(pool);
    end_job(work, 0);
}

static void renew_template(struct pool *pool, enum warm_mode warm_mode)
{
    if (warm_mode == WARM_FOR_COMMAND || !pool->config.allows_template ||
        pool->is_starting_template || uv_now(pool->loop) < pool->next_template_ms)
        return;
    pool->is_starting_template = true;
    start_job((struct pool_job){.pool = pool}, true, start_template, on_template);
}

static struct pool_checkout checkout_new(struct pool *pool, enum warm_mode warm_mode,
                                         struct instance *ready)
{
    struct template_ref *ref = ready ? NULL : pool->ref;
    pool->ref_count++;
    if (ref)
        ref->ref_count++;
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
        replace_template(pool, NULL, RETRY_AFTER_DEATH_MS);
    template_unref(pool, checkout->ref);
    pool_unref(pool);
}

static void identify_mounts(const struct sandbox_spec *spec, struct buffer *identities)
{
    for (size_t i = 0; i < spec->mount_count; i++) {
        struct stat source = {0};
        stat(spec->mounts[i].host, &source);
        buffer_add_format(identities, "%ju %ju;", (uintmax_t)source.st_dev,
                          (uintmax_t)source.st_ino);
    }
}

static void make_ahead(uv_work_t *work)
{
    struct pool_job *job = work->data;
    scoped_buffer identities = {0};
    identify_mounts(&job->pool->config.spec, &identities);
    pool_checkout_fill(&job->checkout, &job->failure);
    if (job->checkout.instance)
        buffer_add(&job->checkout.instance->mount_identities, buffer_span(&identities));
}

static void on_made(uv_work_t *work, int status)
{
    struct pool_job *job = work->data;
    struct pool *pool = job->pool;
    struct instance *instance = job->checkout.instance;
    struct ready_list *list = &pool->ready_lists[job->checkout.warm_mode];
    pool_checkout_close(&job->checkout);
    list->starting--;
    list->is_failing = !instance;
    if (instance && pool->is_closed) {
        discard(pool, instance);
    } else if (instance) {
        list->items = memory_resize(list->items, list->count + 1, sizeof(struct instance *));
        list->items[list->count++] = instance;
        if (pool->config.backend->watch)
            pool->config.backend->watch(instance, pool->loop);
    }
    if (!pool->is_closed)
        pool->changed(pool->owner, instance ? NULL : &job->failure);
    end_job(work, 0);
}

static void refill(void *owner)
{
    struct pool *pool = owner;
    for (enum warm_mode warm_mode = 0; warm_mode < WARM_MODE_COUNT; warm_mode++) {
        struct ready_list *list = &pool->ready_lists[warm_mode];
        bool awaits_template =
            warm_mode != WARM_FOR_COMMAND && pool->is_starting_template && !pool->ref;
        for (; !awaits_template && !list->is_failing && list->count + list->starting < list->wanted;
             list->starting++)
            start_job(
                (struct pool_job){.pool = pool, .checkout = checkout_new(pool, warm_mode, NULL)},
                pool->config.backend->is_slow, make_ahead, on_made);
    }
}

static struct instance *take_oldest(struct pool *pool, struct ready_list *list)
{
    struct instance *instance = list->items[0];
    memmove(list->items, list->items + 1, --list->count * sizeof(struct instance *));
    if (pool->config.backend->unwatch)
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
    scoped_buffer identities = {0};
    identify_mounts(&pool->config.spec, &identities);
    while (!ready && list->count) {
        ready = take_oldest(pool, list);
        if (has_ended(ready) ||
            !span_equals(buffer_span(&ready->mount_identities), buffer_data(&identities))) {
            discard(pool, ready);
            ready = NULL;
        }
    }
    list->is_failing = false;
    renew_template(pool, warm_mode);
    timer_set(pool->timer, list->count ? REFILL_DELAY_MS : 0, refill);
    return checkout_new(pool, warm_mode, ready);
}

void pool_keep(struct pool *pool, enum warm_mode warm_mode, size_t count)
{
    pool->ready_lists[warm_mode].wanted = count;
    pool->ready_lists[warm_mode].is_failing = false;
    renew_template(pool, warm_mode);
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
                          .ref_count = 1,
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
    replace_template(pool, NULL, 0);
    for (struct ready_list *list = pool->ready_lists; list < pool->ready_lists + WARM_MODE_COUNT;
         list++) {
        while (list->count)
            discard(pool, take_oldest(pool, list));
        free(list->items);
    }
    pool_unref(pool);
}
