/* A run's result, as the caller holds it. */
#pragma once

#include "cloche.h"
#include "front/rpc/message.h"

#include <stdatomic.h>

/* The journal that a result shares with the runs that resume it, and with their results. So a
 * result that is resumed twice repeats nothing, even if the engine was lost in between. */
struct attempt {
    atomic_size_t ref_count;
    atomic_bool is_claimed; /* by the one run that may use the journal now */
    struct buffer journal;
};

/* A reference to the attempt of `resume`, or to a new one if that is NULL. */
struct attempt *attempt_of(const struct cloche_result *resume);
void attempt_release(struct attempt *attempt);
void attempt_update(struct attempt *attempt, struct span bytes, bool is_whole);

/* Of a "result" event, whose journal goes to `attempt`. For cloche_result_free. */
struct cloche_result *result_new(struct message *event, struct attempt *attempt);
