/* The guest's work. It starts the program, reaps orphans, and relays descriptors to channels of the
 * stream on its standard input and output. It decides nothing, and the engine does not trust it. */
#pragma once

#include "base/error.h"
#include "guest/usage.h"

/* Returns, with the reason, when the stream has ended. */
void init_run(struct usage_reporter *reporter, struct error *err);
