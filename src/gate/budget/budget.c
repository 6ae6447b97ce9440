#include "gate/budget/budget.h"

#include <stdlib.h>
#include <string.h>

#define WARNING_SHARE 0.8

struct refund {
    struct refund *next;
    struct daily_change change;
};

struct budget {
    uv_loop_t *loop;
    struct file_jobs *file_jobs;
    struct limits *limits;
    struct budget_counters *counters;
    const char *state_path;       /* NULL unless a limit is daily */
    TAILQ_HEAD(, charge) charges; /* all that are neither idle nor kept */
    struct refund *refunds;
    bool is_stopped, is_advancing;
    void (*finished)(void *owner);
    void *owner;
    /* One of these two may be under way, for `current`, unless that has been released. */
    struct charge *current;
    struct invocation callback;
    struct limit *callback_limit;
    struct file_job job;
    bool is_working, has_failed;
    struct daily_change change; /* its counters are the day's, as last seen */
    struct error failure;
};

static void advance(struct budget *budget);

static int64_t used_of(const struct budget *budget, const struct limit *limit)
{
    return limit_used(limit, limit->is_daily ? &budget->change.counters : budget->counters);
}

static void remove_charge(struct budget *budget, struct charge *charge)
{
    TAILQ_REMOVE(&budget->charges, charge, link);
    charge->state = CHARGE_IDLE;
    if (budget->current == charge)
        budget->current = NULL;
}

static void wake_waiting(struct budget *budget)
{
    struct charge *charge;
    TAILQ_FOREACH (charge, &budget->charges, link) {
        if (charge->state == CHARGE_WAITING)
            charge->state = CHARGE_QUEUED;
    }
}

static void on_callback(struct invocation *invocation, enum tool_outcome outcome,
                        struct span answer)
{
    struct budget *budget = invocation->owner;
    struct limit *limit = budget->callback_limit;
    struct error unused;
    scoped_json value = outcome == TOOL_RETURNED ? value_try_parse(answer) : NULL;
    int64_t most;
    if (limit_read_amount(limit, value, &most, &unused) == 0 && most > limit->most) {
        limit->most = most;
        limit->was_warned_of = limit->raise_was_requested = false;
        wake_waiting(budget);
    }
    advance(budget);
}

static void call_back(struct budget *budget, struct limit *limit, const struct charge *charge,
                      bool exceeded)
{
    scoped_json event = json_pack("{ss ss? sb so so so ss? sb}", "key", limit_keys[limit->metric],
                                  "glob", limit->glob, "daily", limit->is_daily, "limit",
                                  limit_amount_json(limit, limit->most), "used",
                                  limit_amount_json(limit, used_of(budget, limit)), "amount",
                                  limit_amount_json(limit, limit_share(limit, &charge->spending)),
                                  "tool", charge->spending.tool, "exceeded", exceeded);
    budget->callback_limit = limit;
    invocation_start_json(&budget->callback, budget->loop, event);
}

static int64_t reserved_of(const struct budget *budget, const struct limit *limit)
{
    int64_t reserved = 0;
    const struct charge *charge;
    TAILQ_FOREACH (charge, &budget->charges, link)
        reserved += charge->state >= CHARGE_WARNING ? limit_share(limit, &charge->spending) : 0;
    return reserved;
}

static void refuse(struct budget *budget, struct charge *charge, const struct limit *limit)
{
    scoped_json most = limit_amount_json(limit, limit->most);
    scoped_string amount = value_preview(most);
    struct error why;
    error_set(&why, ERROR_SANDBOX, 0, "the %s budget for %s%s is %s, and would be exceeded",
              limit->is_daily ? "day's" : "run's", limit->glob ? "calls to " : "",
              limit->glob ? limit->glob : limit_keys[limit->metric], amount);
    remove_charge(budget, charge);
    charge->done(charge->owner, CHARGE_OVER_LIMIT, &why);
}

static void over_limit(struct budget *budget, struct charge *charge, struct limit *limit)
{
    int64_t reserved = reserved_of(budget, limit), share = limit_share(limit, &charge->spending);
    if (reserved && used_of(budget, limit) - reserved + share <= limit->most) {
        charge->state = CHARGE_WAITING;
    } else if (budget->callback.tool && !limit->raise_was_requested) {
        limit->raise_was_requested = true;
        call_back(budget, limit, charge, true);
    } else {
        refuse(budget, charge, limit);
    }
}

static void grant(struct budget *budget, struct charge *charge)
{
    budget_counters_add(budget->counters, &charge->spending, 1);
    charge->state = CHARGE_WARNING;
}

/* Sends the callback one warning that is due. If none is, tells the charge's owner that it is
 * reserved. */
static void warn(struct budget *budget, struct charge *charge)
{
    for (size_t i = 0; budget->callback.tool && i < budget->limits->count; i++) {
        struct limit *limit = &budget->limits->items[i];
        if (!limit->was_warned_of && limit_share(limit, &charge->spending) &&
            (double)used_of(budget, limit) >= WARNING_SHARE * (double)limit->most) {
            limit->was_warned_of = true;
            call_back(budget, limit, charge, false);
            return;
        }
    }
    charge->state = CHARGE_HELD;
    charge->done(charge->owner, CHARGE_RESERVED, NULL);
}

static void queue_refund(struct budget *budget, struct spending spending, const char *day)
{
    struct refund *refund = memory_new(sizeof *refund);
    *refund = (struct refund){budget->refunds, {.spending = spending}};
    memcpy(refund->change.day, day, sizeof refund->change.day);
    budget->refunds = refund;
}

static void apply_change(void *owner, struct lock_wait *wait)
{
    struct budget *budget = owner;
    budget->has_failed = daily_apply(&budget->change, wait, &budget->failure) < 0;
    if (budget->has_failed)
        error_prefix(&budget->failure, "the budget's state file %s", budget->state_path);
}

static void settle_change(struct budget *budget, struct charge *charge)
{
    const struct daily_change *change = &budget->change;
    if (budget->has_failed) {
        remove_charge(budget, charge);
        charge->done(charge->owner, CHARGE_FAILED, &budget->failure);
    } else if (change->exceeded && !budget->refunds) { /* else, try again after those */
        over_limit(budget, charge, change->exceeded);
    } else if (!change->exceeded) {
        memcpy(charge->day, change->day, sizeof charge->day);
        grant(budget, charge);
    }
}

static void on_changed(void *owner)
{
    struct budget *budget = owner;
    const struct daily_change *change = &budget->change;
    if (budget->current)
        settle_change(budget, budget->current);
    else if (change->limits && !change->exceeded && !budget->has_failed)
        queue_refund(budget, change->spending, change->day);
    budget->current = NULL;
    budget->is_working = false;
    advance(budget);
}

static void start_change(struct budget *budget, struct daily_change change, struct charge *charge)
{
    budget_counters_free(&budget->change.counters);
    budget->change = change;
    budget->change.path = budget->state_path;
    budget->current = charge;
    budget->is_working = true;
    budget->job = (struct file_job){budget->state_path, apply_change, on_changed, .owner = budget};
    file_job_start(budget->file_jobs, &budget->job);
}

static void consider(struct budget *budget, struct charge *charge)
{
    for (size_t i = 0; i < budget->limits->count; i++) {
        struct limit *limit = &budget->limits->items[i];
        if (!limit->is_daily && limit_refuses(limit, budget->counters, &charge->spending)) {
            over_limit(budget, charge, limit);
            return;
        }
    }
    struct daily_change change = {.spending = charge->spending, .limits = budget->limits};
    if (budget->state_path)
        start_change(budget, change, charge);
    else
        grant(budget, charge);
}

static struct charge *first_in_state(const struct budget *budget, unsigned state)
{
    struct charge *charge = TAILQ_FIRST(&budget->charges);
    while (charge && charge->state != state)
        charge = TAILQ_NEXT(charge, link);
    return budget->is_stopped ? NULL : charge;
}

/* Returns false when there is nothing to do. */
static bool take_step(struct budget *budget)
{
    struct charge *charge;
    struct refund *refund = budget->refunds;
    if (budget->is_working || budget->callback.is_active)
        return false;
    if ((charge = first_in_state(budget, CHARGE_WARNING))) {
        warn(budget, charge);
    } else if (refund) {
        budget->refunds = refund->next;
        start_change(budget, refund->change, NULL);
        free(refund);
    } else if ((charge = first_in_state(budget, CHARGE_QUEUED))) {
        consider(budget, charge);
    }
    return charge || budget->is_working;
}

static void advance(struct budget *budget)
{
    if (budget->is_advancing)
        return;
    budget->is_advancing = true;
    while (take_step(budget))
        ;
    budget->is_advancing = false;
    if (budget->finished && !budget->is_working) {
        void (*finished)(void *owner) = budget->finished;
        void *owner = budget->owner;
        budget_counters_free(&budget->change.counters);
        free(budget);
        finished(owner);
    }
}

void budget_reserve(struct budget *budget, struct charge *charge)
{
    charge->state = CHARGE_QUEUED;
    TAILQ_INSERT_TAIL(&budget->charges, charge, link);
    advance(budget);
}

void budget_keep(struct budget *budget, struct charge *charge)
{
    remove_charge(budget, charge);
    wake_waiting(budget);
    advance(budget);
}

void budget_release(struct budget *budget, struct charge *charge)
{
    if (charge->state == CHARGE_IDLE)
        return;
    if (charge->state >= CHARGE_WARNING) {
        budget_counters_add(budget->counters, &charge->spending, -1);
        if (budget->state_path)
            queue_refund(budget, charge->spending, charge->day);
    }
    budget_keep(budget, charge);
}

void budget_stop(struct budget *budget)
{
    budget->is_stopped = true;
    invocation_abandon(&budget->callback);
}

void budget_finish(struct budget *budget, void (*done)(void *owner), void *owner)
{
    budget->finished = done;
    budget->owner = owner;
    advance(budget);
}

struct budget *budget_new(struct file_jobs *file_jobs, struct gate_settings *settings,
                          struct budget_counters *counters)
{
    const struct tool *callback = gate_settings_callback(settings, CALLBACK_ON_BUDGET);
    struct budget *budget = memory_new(sizeof *budget);
    budget->loop = file_jobs->loop;
    budget->file_jobs = file_jobs;
    budget->limits = &settings->limits;
    budget->counters = counters;
    budget->state_path = limits_have_daily(budget->limits) ? settings->state_path : NULL;
    budget->callback = (struct invocation){.tool = callback, .done = on_callback, .owner = budget};
    TAILQ_INIT(&budget->charges);
    return budget;
}
