/* What a model is told of a run's calls, so that it can write a faithful repair. */
#pragma once

#include "gate/call_list.h"
#include "gate/replay/journal.h"

/* A map with "done", "unknown" and "not_done". Each has a "count", and the "latest" calls, as maps
 * with "tool", "args", "status" and perhaps "edited". The arguments are the program's own, so
 * without the tool's defaults or what a hook added. `call_list` may be NULL. */
json_t *summary_of(const struct journal *journal, const struct call_list *call_list);
size_t summary_count(const json_t *summary, const char *group);
/* Whether a run that ended so has left nothing to try again. */
bool summary_went_well(const json_t *summary, const char *status);
void summary_leave_out_effects(json_t *summary);
/* How many are done or unknown. */
size_t summary_effects(const json_t *summary);
