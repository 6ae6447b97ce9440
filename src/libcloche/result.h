/* A run's result, as the caller holds it. */
#pragma once

#include "cloche.h"
#include "libcloche/attempt.h"

/* Of a "result" event, whose journal goes to `attempt`. For cloche_result_free. */
struct cloche_result *result_new(struct message *event, struct attempt *attempt);
/* Borrowed. */
struct attempt *result_attempt(const struct cloche_result *result);
