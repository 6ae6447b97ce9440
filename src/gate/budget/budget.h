/* A run's budget. A charge is first reserved, and later kept or given back. So a call that waits
 * for approval keeps its share, and one that is denied costs nothing. Charges are decided one at a
 * time. A charge that is over a limit only because of other reservations waits until those are kept
 * or given back. */
#pragma once

#include "base/timestamp.h"
#include "gate/budget/daily.h"
#include "gate/settings.h"
#include "loop/file_jobs.h"

#include <sys/queue.h>

enum charge_outcome {
    CHARGE_RESERVED,
    CHARGE_OVER_LIMIT,
    CHARGE_FAILED, /* the day's counts are out of reach */
};

struct charge {
    struct spending spending;
    /* May be called before budget_reserve returns. `why` is set unless it was reserved. */
    void (*done)(void *owner, enum charge_outcome outcome, const struct error *why);
    void *owner;
    /* Private. */
    TAILQ_ENTRY(charge) link;
    enum {
        CHARGE_IDLE,
        CHARGE_QUEUED,
        CHARGE_WAITING,
        CHARGE_WARNING,
        CHARGE_HELD
    } state;
    char day[TIMESTAMP_DAY_LENGTH + 1];
};

struct budget;

/* All are borrowed. The on_budget callback is told of limits that are near or reached, and may
 * raise them in `settings`. */
struct budget *budget_new(struct file_jobs *file_jobs, struct gate_settings *settings,
                          struct budget_counters *counters);
void budget_reserve(struct budget *budget, struct charge *charge);
void budget_keep(struct budget *budget, struct charge *charge);
/* Withdraws a charge at any stage short of being kept. Does nothing after that. */
void budget_release(struct budget *budget, struct charge *charge);
/* From now on nothing is reserved. */
void budget_stop(struct budget *budget);
/* Frees it, once all has been given back, and then calls `done`, perhaps before returning. */
void budget_finish(struct budget *budget, void (*done)(void *owner), void *owner);
