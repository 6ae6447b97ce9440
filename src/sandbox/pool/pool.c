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
struct mould {
    struct template *template;
    size_t users;
};

struct shelf {
    struct instance **items; /* oldest first */
    size_t count, coming, wanted;
    bool is_failing; /* and is left alone until the next order */
};

struct line {
    uv_loop_t *loop;
    struct sandbox_config config;
    struct shelf shelves[WARM_MODE_COUNT];
    struct mould *mould; /* may be NULL */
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
    struct line *line;
    struct order order;
    struct template *template;
    struct error failure;
};

static void refill(void *owner);

static void line_leave(struct line *line)
{
    if (--line->users)
        return;
    if (line->closed)
        line->closed(line->owner);
    sandbox_config_free(&line->config);
    free(line);
}

static void start_chore(struct work_item given, bool is_slow, uv_work_cb run, uv_after_work_cb done)
{
    struct work_item *chore = memcpy(memory_new(sizeof *chore), &given, sizeof given);
    chore->work.data = chore;
    chore->line->users++;
    thread_queue_work(chore->line->loop, &chore->work, is_slow, run, done);
}

static void end_chore(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    line_leave(chore->line);
    free(chore);
}

static void remove_things(uv_work_t *work)
{
    struct work_item *chore = work->data;
    const struct backend *backend = chore->line->config.backend;
    if (chore->template)
        backend->templates->stop(chore->template);
    else
        backend->destroy(chore->order.instance);
}

static void discard(struct line *line, struct instance *instance)
{
    const struct backend *backend = line->config.backend;
    backend->kill(instance);
    start_chore((struct work_item){.line = line, .order.instance = instance}, backend->is_slow,
                remove_things, end_chore);
}

static void mould_leave(struct line *line, struct mould *mould)
{
    if (!mould || --mould->users)
        return;
    start_chore((struct work_item){.line = line, .template = mould->template}, false, remove_things,
                end_chore);
    free(mould);
}

static void replace_mould(struct line *line, struct template *template, uint64_t lasting_ms)
{
    mould_leave(line, line->mould);
    line->mould = template ? memory_new(sizeof *line->mould) : NULL;
    if (template)
        *line->mould = (struct mould){template, 1};
    line->next_mould_ms = uv_now(line->loop) + lasting_ms;
}

static void start_template(uv_work_t *work)
{
    struct work_item *chore = work->data;
    chore->template = sandbox_config_start_template(&chore->line->config, &chore->failure);
}

/* With no template, runners start cold. One that failed by `preload` will say so then. */
static void on_template(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    struct line *line = chore->line;
    line->is_moulding = false;
    replace_mould(line, chore->template, TEMPLATE_AGE_MAX_MS);
    if (line->is_closed)
        replace_mould(line, NULL, 0);
    else
        refill(line);
    end_chore(work, 0);
}

static void renew_mould(struct line *line, enum warm_mode warm_mode)
{
    if (warm_mode == WARM_FOR_COMMAND || !line->config.allows_template || line->is_moulding ||
        uv_now(line->loop) < line->next_mould_ms)
        return;
    line->is_moulding = true;
    start_chore((struct work_item){.line = line}, true, start_template, on_template);
}

static struct order open_order(struct line *line, enum warm_mode warm_mode, struct instance *ready)
{
    struct mould *mould = ready ? NULL : line->mould;
    line->users++;
    if (mould)
        mould->users++;
    return (struct order){ready, line, mould, mould ? mould->template : NULL, warm_mode};
}

void order_fill(struct order *order, struct error *err)
{
    if (!order->instance)
        order->instance =
            sandbox_config_make(&order->line->config, order->warm_mode, &order->template, err);
}

void order_close(struct order *order)
{
    struct line *line = order->line;
    if (order->mould && !order->template && order->mould == line->mould)
        replace_mould(line, NULL, RETRY_AFTER_DEATH_MS);
    mould_leave(line, order->mould);
    line_leave(line);
}

static void make_ahead(uv_work_t *work)
{
    struct work_item *chore = work->data;
    order_fill(&chore->order, &chore->failure);
}

static void on_made(uv_work_t *work, int status)
{
    struct work_item *chore = work->data;
    struct line *line = chore->line;
    struct instance *instance = chore->order.instance;
    struct shelf *shelf = &line->shelves[chore->order.warm_mode];
    order_close(&chore->order);
    shelf->coming--;
    shelf->is_failing = !instance;
    if (instance && line->is_closed) {
        discard(line, instance);
    } else if (instance) {
        shelf->items = memory_resize(shelf->items, shelf->count + 1, sizeof(struct instance *));
        shelf->items[shelf->count++] = instance;
        line->config.backend->watch(instance, line->loop);
    }
    if (!line->is_closed)
        line->changed(line->owner, instance ? NULL : &chore->failure);
    end_chore(work, 0);
}

static void refill(void *owner)
{
    struct line *line = owner;
    for (enum warm_mode warm_mode = 0; warm_mode < WARM_MODE_COUNT; warm_mode++) {
        struct shelf *shelf = &line->shelves[warm_mode];
        bool awaits_template = warm_mode != WARM_FOR_COMMAND && line->is_moulding && !line->mould;
        for (;
             !awaits_template && !shelf->is_failing && shelf->count + shelf->coming < shelf->wanted;
             shelf->coming++)
            start_chore(
                (struct work_item){.line = line, .order = open_order(line, warm_mode, NULL)},
                line->config.backend->is_slow, make_ahead, on_made);
    }
}

static struct instance *take_oldest(struct line *line, struct shelf *shelf)
{
    struct instance *instance = shelf->items[0];
    memmove(shelf->items, shelf->items + 1, --shelf->count * sizeof(struct instance *));
    line->config.backend->unwatch(instance);
    return instance;
}

static bool has_ended(const struct instance *instance)
{
    return poll(&(struct pollfd){instance->from_guest, POLLRDHUP, 0}, 1, 0) != 0;
}

struct order line_order(struct line *line, enum warm_mode warm_mode)
{
    struct shelf *shelf = &line->shelves[warm_mode];
    struct instance *ready = NULL;
    while (!ready && shelf->count) {
        ready = take_oldest(line, shelf);
        if (has_ended(ready)) {
            discard(line, ready);
            ready = NULL;
        }
    }
    shelf->is_failing = false;
    renew_mould(line, warm_mode);
    timer_set(line->timer, shelf->count ? REFILL_DELAY_MS : 0, refill);
    return open_order(line, warm_mode, ready);
}

void line_keep(struct line *line, enum warm_mode warm_mode, size_t count)
{
    line->shelves[warm_mode].wanted = count;
    line->shelves[warm_mode].is_failing = false;
    renew_mould(line, warm_mode);
    timer_set(line->timer, 0, refill);
}

size_t line_count(const struct line *line, enum warm_mode warm_mode)
{
    return line->shelves[warm_mode].count;
}

struct line *line_new(uv_loop_t *loop, const struct options *options, const void *host,
                      void (*changed)(void *owner, const struct error *failure), void *owner)
{
    struct line *line = memory_new(sizeof *line);
    *line = (struct line){.loop = loop,
                          .timer = timer_new(loop, line),
                          .users = 1,
                          .changed = changed,
                          .owner = owner};
    sandbox_config_init(&line->config, options, host);
    return line;
}

void line_close(struct line *line, void (*closed)(void *owner), void *owner)
{
    line->is_closed = true;
    line->closed = closed;
    line->owner = owner;
    timer_free(line->timer);
    replace_mould(line, NULL, 0);
    for (struct shelf *shelf = line->shelves; shelf < line->shelves + WARM_MODE_COUNT; shelf++) {
        while (shelf->count)
            discard(line, take_oldest(line, shelf));
        free(shelf->items);
    }
    line_leave(line);
}
