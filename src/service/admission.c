#include "service/admission.h"

#include "service/service.h"

#include <sys/param.h>

/* A run that waits for a reviewer is as idle as an open sandbox, and holds nobody up. */
static bool has_room(const struct service *service)
{
    const struct server_limits *limits = service->limits;
    size_t idle = json_object_size(service->approvals.count_by_run);
    return service->admission.running_count < limits->max_runs + MIN(idle, limits->max_sandboxes);
}

static void admit(struct admission *admission, struct queue_slot *slot)
{
    slot->state = SLOT_RUNNING;
    admission->running_count++;
    slot->admitted(slot->context);
}

static struct queue_slot *dequeue(struct admission *admission, struct queue_slot *slot)
{
    TAILQ_REMOVE(&admission->waiting, slot, link);
    admission->waiting_count--;
    slot->state = SLOT_NONE;
    return slot;
}

static void advance(void *owner)
{
    struct service *service = owner;
    struct admission *admission = &service->admission;
    while (admission->waiting_count && has_room(service))
        admit(admission, dequeue(admission, TAILQ_FIRST(&admission->waiting)));
}

void admission_wake(struct service *service)
{
    if (service->admission.waiting_count)
        defer(&service->engine.loop, &service->admission.advance, advance, service);
}

void admission_enter(struct service *service, struct queue_slot *slot)
{
    struct admission *admission = &service->admission;
    if (!admission->is_stopping && !admission->waiting_count && has_room(service)) {
        admit(admission, slot);
    } else if (admission->is_stopping || admission->waiting_count >= service->limits->max_queue) {
        slot->refused(slot->context, admission->is_stopping);
    } else {
        slot->state = SLOT_WAITING;
        TAILQ_INSERT_TAIL(&admission->waiting, slot, link);
        admission->waiting_count++;
    }
}

void admission_leave(struct service *service, struct queue_slot *slot)
{
    if (slot->state == SLOT_WAITING)
        dequeue(&service->admission, slot);
    if (slot->state == SLOT_RUNNING) {
        slot->state = SLOT_NONE;
        service->admission.running_count--;
        admission_wake(service);
    }
}

void admission_refuse_waiting(struct service *service)
{
    for (struct queue_slot *slot; (slot = TAILQ_FIRST(&service->admission.waiting));)
        dequeue(&service->admission, slot)->refused(slot->context, true);
}
