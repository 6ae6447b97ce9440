/* Effects that one journal learns from another, between attempts. */
#pragma once

#include "gate/journal.h"

/* Adds the effects that `into` lacks, and the outcomes that it does not know. */
void journal_merge(struct journal *into, const struct journal *from);
/* Adds the open effects of a run that `into` may or may not be a repair of. A call that would
 * repeat one is told to resume that run. Their results stay behind. */
void journal_add_elsewhere(struct journal *into, const struct journal *from);
