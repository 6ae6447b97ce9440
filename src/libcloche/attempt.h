/* The journal that a result shares with the runs that resume it, and with their results. So a
 * result that is resumed twice repeats nothing, even if the engine was lost in between. */
#pragma once

#include "front/rpc/message.h"

struct attempt;

struct attempt *attempt_new(void);
struct attempt *attempt_share(struct attempt *attempt);
void attempt_release(struct attempt *attempt);

/* One run at a time may have it. Only that run calls the three below. */
int attempt_claim(struct attempt *attempt, struct error *err);
struct span attempt_journal(const struct attempt *attempt);
void attempt_update(struct attempt *attempt, struct span bytes, bool is_whole);
void attempt_unclaim(struct attempt *attempt);
