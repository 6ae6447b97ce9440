#include "service/admission.h"

#include "service/service.h"

#include <inttypes.h>

static bool has_room(const struct service *service)
{
    return service->admission.working_count < service->limits->max_runs;
}

static bool is_free(const struct service *service)
{
    return !service->admission.queued_count && has_room(service);
}

static void enqueue(struct admission *admission, struct queue_slot *slot)
{
    slot->state = SLOT_QUEUED;
    TAILQ_INSERT_TAIL(&admission->queue, slot, link);
    admission->queued_count++;
}

static void admit(struct service *service, struct queue_slot *slot)
{
    admission_resume(service, slot);
    slot->admitted(slot->context);
}

static void advance(void *owner)
{
    struct service *service = owner;
    while (service->admission.queued_count && has_room(service))
        admit(service, TAILQ_FIRST(&service->admission.queue));
}

void admission_enter(struct service *service, struct queue_slot *slot)
{
    struct admission *admission = &service->admission;
    if (!admission->is_stopping && is_free(service))
        admit(service, slot);
    else if (admission->is_stopping || admission->queued_count >= service->limits->max_queue)
        slot->refused(slot->context, admission->is_stopping);
    else
        enqueue(admission, slot);
}

void admission_transfer(struct queue_slot *from, struct queue_slot *to)
{
    if (from->state != SLOT_WORKING)
        return;
    from->state = SLOT_NONE;
    to->state = SLOT_WORKING;
}

void admission_refuse_queued(struct service *service)
{
    for (struct queue_slot *slot = TAILQ_FIRST(&service->admission.queue), *next; slot;
         slot = next) {
        next = TAILQ_NEXT(slot, link);
        if (slot->refused) {
            admission_leave(service, slot);
            slot->refused(slot->context, true);
        }
    }
}

size_t admission_count_paused(const struct admission *admission)
{
    size_t count = 0;
    for (size_t cause = 0; cause < WAIT_CAUSE_COUNT; cause++)
        count += admission->paused_counts[cause];
    return count;
}

int admission_check_wait(const struct service *service, enum wait_cause cause, size_t count,
                         struct error *err)
{
    static const char *const waiting[] = {
        [WAIT_SANDBOX] = "requests are waiting for their sandboxes",
        [WAIT_REVIEWER] = "runs are waiting for a reviewer",
        [WAIT_READER] = "runs are waiting for their clients to read",
        [WAIT_INSTALL] = "installs are under way",
    };
    bool has_flag = cause != WAIT_SANDBOX;
    uint64_t limit = has_flag ? service->limits->max_waiting : SANDBOX_WAITS_MAX;
    if (count < limit)
        return 0;
    return fail_config(err, 0, "%" PRIu64 " %s, which is the server's %s; try again later", limit,
                       waiting[cause], has_flag ? "--max-waiting" : "limit");
}

void admission_leave(struct service *service, struct queue_slot *slot)
{
    struct admission *admission = &service->admission;
    if (!slot)
        return;
    if (slot->state == SLOT_QUEUED) {
        TAILQ_REMOVE(&admission->queue, slot, link);
        admission->queued_count--;
    } else if (slot->state == SLOT_PAUSED) {
        admission->paused_counts[slot->cause]--;
    } else if (slot->state == SLOT_WORKING) {
        admission->working_count--;
        if (admission->queued_count)
            defer(&service->engine.loop, &admission->advance, advance, service);
    }
    slot->state = SLOT_NONE;
}

int admission_try_pause(struct service *service, struct queue_slot *slot, enum wait_cause cause,
                        struct error *err)
{
    if (!slot || (slot->state == SLOT_PAUSED && slot->cause == cause))
        return 0;
    if (admission_check_wait(service, cause, service->admission.paused_counts[cause], err) < 0)
        return -1;
    admission_pause(service, slot, cause);
    return 0;
}

void admission_pause(struct service *service, struct queue_slot *slot, enum wait_cause cause)
{
    if (!slot)
        return;
    admission_leave(service, slot);
    slot->state = SLOT_PAUSED;
    slot->cause = cause;
    service->admission.paused_counts[cause]++;
}

void admission_resume(struct service *service, struct queue_slot *slot)
{
    if (!slot || slot->state == SLOT_WORKING)
        return;
    admission_leave(service, slot);
    slot->state = SLOT_WORKING;
    service->admission.working_count++;
}

bool admission_claim(struct service *service, struct queue_slot *slot,
                     void (*admitted)(void *context), void *context)
{
    if (!slot || slot->state == SLOT_WORKING)
        return true;
    if (slot->state == SLOT_QUEUED)
        return false;
    if (is_free(service)) {
        admission_resume(service, slot);
        return true;
    }
    admission_leave(service, slot);
    *slot = (struct queue_slot){admitted, .context = context};
    enqueue(&service->admission, slot);
    return false;
}
