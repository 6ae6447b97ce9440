/* Shared by journal.c, journal_format.c and journal_merge.c. */
#pragma once

#include "gate/replay/journal.h"

/* journal_settle, without notifying the listener. */
void journal_set_state(struct journal *journal, struct effect *effect, enum effect_state state,
                       struct span answer);
/* A record of the effect and of the spending, as they are now. */
void journal_write_change(const struct journal *journal, const struct effect *effect,
                          struct buffer *out);
