/* The day's counts, in a file that any number of processes share. */
#pragma once

#include "base/timestamp.h"
#include "gate/budget/counters.h"
#include "os/locked_file.h"

struct daily_change {
    const char *path;
    struct spending spending;
    /* To spend: the limits, of which the daily ones apply. NULL to give back. */
    const struct limits *limits;
    /* The UTC day that was charged. To give back, set it: a day that is over gets nothing. */
    char day[TIMESTAMP_DAY_LENGTH + 1];
    struct budget_counters counters; /* the counts afterwards */
    struct limit *exceeded;          /* if set, nothing was spent */
};

/* Blocks. The check and the change are one step, and it is on disk when this returns. The caller
 * adds the file's name to an error. */
int daily_apply(struct daily_change *change, struct lock_wait *wait, struct error *err);
