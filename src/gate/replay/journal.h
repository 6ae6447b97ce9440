/* What a run and the attempts before it have done: their effects, the calls that a person denied,
 * and their spending. replay.c matches a resumed run's calls against it. */
#pragma once

#include "base/id.h"
#include "gate/budget/counters.h"
#include "gate/replay/fingerprint.h"

/* These numbers are stored, and so are the flags. */
enum effect_state {
    EFFECT_NONE,                /* nothing happened, so the call may be made again */
    EFFECT_UNKNOWN,             /* it was started, and nobody knows what came of it */
    EFFECT_DONE,                /* the answer is its result */
    EFFECT_DONE_WITHOUT_RESULT, /* the answer says why there is none */
    EFFECT_DENIED,              /* by a person; the answer is their reason */
};

enum {
    EFFECT_IRREVERSIBLE = 1,
    EFFECT_ALLOWED = 2, /* so a retry that cannot repeat it needs no second approval */
    EFFECT_REACHED = 4, /* the latest attempt made it, or matched it */
    EFFECT_CLOSED = 8, /* it was part of an earlier question's answer, so no repair need match it */
    EFFECT_ELSEWHERE = 16, /* closed, and of a run that is no attempt at this one */
    EFFECT_REVIEWED = 32,  /* a person has approved a call that may have been it */
};

struct effect {
    uint32_t number;
    enum effect_state state;
    uint32_t flags;
    char *tool; /* empty if it comes from a journal of version 1 */
    struct fingerprints fingerprints;
    struct digest key;   /* which its tool was given */
    struct digest final; /* of the arguments that its tool got */
    struct buffer sent;  /* the program's own arguments, redacted; empty if too large to keep */
    struct buffer edit;  /* as in edit.h; empty if no reviewer changed them */
    struct buffer answer;
    /* For this attempt only. */
    bool is_busy;           /* a call is making it, or is about to try again */
    bool has_raised;        /* it is done, but the program got an error */
    size_t failures_before; /* as the matcher counted when it was made or replayed */
};

/* `bytes` are a whole saved journal, or else go at the end of the last one. */
typedef void journal_listener(void *owner, struct span bytes, bool is_whole, size_t effect_count);

/* All zeros is the journal of a first attempt. */
struct journal {
    struct id run;    /* the attempt that saved it */
    struct id origin; /* the first attempt, whose id goes into each effect's key */
    struct budget_counters counters;
    struct effect **effects; /* oldest first */
    size_t count;
    journal_listener *listener; /* may be NULL. It hears of an effect before its tool is called */
    void *owner;
    /* Private. */
    size_t answer_bytes, sent_bytes;
};

/* Loading nothing gives the journal of a first attempt. */
int journal_load(struct journal *journal, struct span saved, struct error *err);
void journal_save(const struct journal *journal, struct buffer *saved);
void journal_free(struct journal *journal);

void journal_begin_attempt(struct journal *journal, const char *run);
/* Its state is EFFECT_NONE until it is settled. */
struct effect *journal_add(struct journal *journal, const char *tool);
void journal_set_sent(struct journal *journal, struct effect *effect, struct span sent);
/* The listener is told of all that `effect` now holds. */
void journal_settle(struct journal *journal, struct effect *effect, enum effect_state state,
                    struct span answer);
/* The same, without telling the listener. */
void journal_set_state(struct journal *journal, struct effect *effect, enum effect_state state,
                       struct span answer);
/* A record of the effect and of the spending, as they are now. */
void journal_write_change(const struct journal *journal, const struct effect *effect,
                          struct buffer *out);

/* These are for between attempts. */
void journal_forget_denials(struct journal *journal);
/* A conversation's next question has its own budget, and its own approvals. */
void journal_begin_question(struct journal *journal);
/* Keeps what must not be repeated by a next question, in little room. After an answer for which
 * `all_went_well` there is nothing to try again, so its effects are closed. */
void journal_end_question(struct journal *journal, bool all_went_well);
/* Adds the effects that `into` lacks, and the outcomes that it does not know. */
void journal_merge(struct journal *into, const struct journal *from);
/* Adds the open effects of a run that `into` may or may not be a repair of. A call with the key of
 * one is replayed, and any other that would repeat one is told to resume that run. */
void journal_add_elsewhere(struct journal *into, const struct journal *from);
/* Takes those out again, unless the last attempt came to them. */
void journal_forget_elsewhere(struct journal *journal);
