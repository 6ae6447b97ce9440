#include "service/sandbox_expiry.h"

#include "sandbox/status.h"
#include "service/owner.h"
#include "service/service.h"

#include <sys/param.h>

#define ASK_EVERY_MS 10000
/* A job that never ends must not keep a forgotten sandbox open for ever. */
#define UNUSED_MAX_MS (UINT64_C(24) * 3600 * 1000)

void sandbox_activity_note_use(struct sandbox_activity *activity, uint64_t now_ms)
{
    activity->used_at_ms = activity->active_at_ms = now_ms;
}

static bool is_idle(const struct sandbox_activity *activity, const struct service *service)
{
    return activity->clear_at_ms >= activity->active_at_ms + service->limits->idle_ms;
}

static bool is_forgotten(const struct sandbox_activity *activity, const struct service *service)
{
    return service_now_ms(service) - activity->used_at_ms >=
           UNUSED_MAX_MS + service->limits->idle_ms;
}

static void take_answer(struct sandbox_activity *activity, bool has_jobs)
{
    activity->is_asking = false;
    if (has_jobs)
        activity->active_at_ms = MAX(activity->active_at_ms, activity->asked_at_ms);
    else
        activity->clear_at_ms = activity->asked_at_ms;
}

static void on_answer(struct channel *channel, int errnum)
{
    take_answer(channel->owner, errnum != 0);
}

static void ask_if_due(struct sandbox_entry *entry, const struct service *service)
{
    static const struct channel_ops ops = {.closed = on_answer};
    struct sandbox_activity *activity = &entry->activity;
    uint64_t now_ms = service_now_ms(service);
    uint64_t waited_ms = now_ms - MAX(activity->asked_at_ms, activity->used_at_ms);
    if (activity->is_asking || waited_ms < MIN(ASK_EVERY_MS, service->limits->idle_ms / 4))
        return;
    activity->asked_at_ms = now_ms;
    activity->is_asking = true;
    if (!sandbox_ask_for_jobs(entry->sandbox, &ops, activity))
        take_answer(activity, false);
}

void sandboxes_expire(struct service *service)
{
    for (struct sandbox_entry *entry = TAILQ_FIRST(&service->sandboxes.all), *next; entry;
         entry = next) {
        next = TAILQ_NEXT(entry, link);
        bool may_close = !entry->owner->policy->names_sandboxes;
        if (sandbox_entry_is_in_use(entry))
            sandbox_activity_note_use(&entry->activity, service_now_ms(service));
        else if (may_close && is_idle(&entry->activity, service))
            sandbox_entry_close(entry, "idle", NULL, NULL);
        else if (may_close && is_forgotten(&entry->activity, service))
            sandbox_entry_close(entry, "forgotten", NULL, NULL);
        else
            ask_if_due(entry, service);
    }
}

typedef bool activity_test(const struct sandbox_activity *activity, const struct service *service);

static bool holds_for_all(const struct owner *owner, activity_test *test)
{
    const struct sandbox_entry *each;
    if (!owner->sandboxes.count)
        return true;
    TAILQ_FOREACH (each, &owner->service->sandboxes.all, link) {
        if (each->owner == owner && !is_forgotten(&each->activity, owner->service) &&
            !test(&each->activity, owner->service))
            return false;
    }
    return true;
}

bool owner_has_only_idle_sandboxes(const struct owner *owner)
{
    return holds_for_all(owner, is_idle);
}

static bool is_clear(const struct sandbox_activity *activity, const struct service *service)
{
    return activity->clear_at_ms > activity->active_at_ms;
}

bool owner_may_have_jobs(const struct owner *owner)
{
    return !holds_for_all(owner, is_clear);
}
