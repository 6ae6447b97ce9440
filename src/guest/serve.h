/* The guest's work. It starts the program, reaps orphans, and relays descriptors to channels of the
 * stream on its standard input and output. It decides nothing, and the engine does not trust it. */
#pragma once

#include "base/error.h"
#include "guest/meter.h"

/* Returns, with the reason, when the stream has ended. */
void serve(struct meter *meter, struct error *err);
