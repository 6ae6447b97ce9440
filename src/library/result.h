/* A run's result, as the caller holds it. */
#pragma once

#include "cloche.h"
#include "front/rpc/message.h"

/* Of a "result" event. For cloche_result_free. */
struct cloche_result *result_new(struct message *event);
/* What a run that resumes this one is sent. */
struct span result_journal(const struct cloche_result *result);
