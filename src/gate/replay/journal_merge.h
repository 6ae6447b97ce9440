/* Effects that one journal learns from another, between attempts. */
#pragma once

#include "gate/replay/journal.h"

/* Adds the effects that `into` lacks, and the outcomes that it does not know. */
void journal_merge(struct journal *into, const struct journal *from);
/* Adds the open effects of a run that `into` may or may not be a repair of. A call with the key of
 * one is replayed, and any other that would repeat one is told to resume that run. */
void journal_add_elsewhere(struct journal *into, const struct journal *from);
/* Takes those out again, unless the last attempt came to them. */
void journal_forget_elsewhere(struct journal *journal);
