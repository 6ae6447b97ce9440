#include "service/run_wait.h"

#include "loop/timer.h"
#include "sandbox/run/run.h"
#include "service/service.h"

#include <signal.h>

/* A shorter wait is part of working. If it freed the slot, a burst of runs with a quick approver or
 * much output would all be admitted at once. */
#define BRIEF_MS 50

void run_wait_start(struct run_wait *wait, struct service *service, struct queue_slot *slot,
                    struct run *run)
{
    if (!slot)
        return;
    *wait = (struct run_wait){.service = service, .slot = slot, .run = run};
    wait->timer = timer_new(&service->engine.loop, wait);
}

static void give_up_slot(void *owner)
{
    struct run_wait *wait = owner;
    enum wait_cause cause = wait->waits_for[WAIT_REVIEWER] ? WAIT_REVIEWER : WAIT_READER;
    wait->is_refused = admission_try_pause(wait->service, wait->slot, cause, &wait->refusal) < 0;
    if (wait->is_refused)
        run_cancel(wait->run, SIGINT);
}

void run_wait_set(struct run_wait *wait, enum wait_cause cause, bool is_waiting)
{
    if (!wait->timer || wait->is_refused || wait->waits_for[cause] == is_waiting)
        return;
    wait->waits_for[cause] = is_waiting;
    if (wait->waits_for[WAIT_REVIEWER] || wait->waits_for[WAIT_READER]) {
        timer_set(wait->timer, BRIEF_MS, give_up_slot);
        return;
    }
    timer_stop(wait->timer);
    admission_resume(wait->service, wait->slot);
}

void run_wait_stop(struct run_wait *wait)
{
    timer_free(wait->timer);
    wait->timer = NULL;
}
