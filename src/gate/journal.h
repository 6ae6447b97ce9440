/* What a run and the attempts before it have done: their calls with effects, and their spending.
 * A resumed run claims these effects one by one, in place of causing them again. */
#pragma once

#include "base/stamp.h"
#include "gate/tally.h"
#include "json/canonical.h"

enum effect_state {
    EFFECT_NONE,                /* the tool failed, so the call may be made again */
    EFFECT_UNKNOWN,             /* it was started, and never answered */
    EFFECT_DONE,                /* the answer is its result */
    EFFECT_DONE_WITHOUT_RESULT, /* the answer says why there is none */
};

struct effect {
    struct digest call; /* of the tool and the arguments, as the program sent them */
    enum effect_state state;
    struct buffer answer;
    struct effect *next, *next_unclaimed;
};

/* All zeros is the journal of a first attempt. */
struct journal {
    struct stamp run; /* the attempt that saved it */
    struct tally tally;
    /* Private. */
    struct effect *first, *last;
    struct effect **buckets; /* the unclaimed effects of earlier attempts, oldest first */
    size_t kept_bytes;
};

int journal_load(struct journal *journal, struct span saved, struct error *err);
void journal_save(const struct journal *journal, const char *run, struct buffer *saved);
void journal_free(struct journal *journal);

/* The oldest earlier effect of this call that no call of this attempt has claimed, or NULL. */
struct effect *journal_claim(struct journal *journal, struct digest call);
void journal_unclaim(struct journal *journal, struct effect *effect);
/* A new effect, whose state is unknown. */
struct effect *journal_begin(struct journal *journal, struct digest call);
void journal_settle(struct journal *journal, struct effect *effect, enum effect_state state,
                    struct span answer);
