/* Finds the earlier effect that a call is, or may be. docs/reference/replay.md has the rules. */
#pragma once

#include "gate/replay/effect_index.h"

struct match {
    enum match_kind {
        MATCH_NONE,
        MATCH_SAME,      /* it is that effect, which is done or unknown */
        MATCH_KEY_ONLY,  /* it has that effect's key, and other arguments */
        MATCH_REPEAT,    /* it is a new effect, just like one that the program may think undone */
        MATCH_SUSPECTED, /* it may be that effect of an earlier attempt, spelled another way */
        MATCH_ALIKE,     /* it may be a retry of that unknown effect, spelled another way */
    } kind;
    struct effect *effect;
};

struct matcher {
    struct journal *journal;
    size_t failures; /* calls of this attempt that raised, after which a program may start over */
    /* Private. */
    struct effect_index unmatched, unmatched_by_tool; /* of earlier attempts */
    struct effect_index uncertain, unknown, by_key, denied, keys_given;
    struct effect_index irreversible; /* that this attempt has made or replayed */
};

void matcher_init(struct matcher *matcher, struct journal *journal, const struct toolset *tools);
void matcher_free(struct matcher *matcher);

/* Any kind before MATCH_SUSPECTED. */
struct match matcher_find(struct matcher *matcher, const struct fingerprints *call);
/* Fills `found` with up to `most` of the tool's effects that this attempt has yet to match. */
size_t matcher_find_unmatched(struct matcher *matcher, const char *tool, struct effect **found,
                              size_t most);
/* An effect with the call's likeness, or NULL. `kind` is MATCH_SUSPECTED or MATCH_ALIKE. */
struct effect *matcher_find_alike(struct matcher *matcher, enum match_kind kind,
                                  const struct fingerprints *call);
/* What a person said of that call in an earlier attempt, or NULL. */
const struct effect *matcher_find_denial(struct matcher *matcher, const struct fingerprints *call);

/* From its start an effect is found by its key, and from an outcome that leaves it uncertain, by
 * its arguments. */
void matcher_note_start(struct matcher *matcher, struct effect *effect);
void matcher_note_outcome(struct matcher *matcher, struct effect *effect);
/* Gives an effect the key for its tool: the same in every attempt, and that of no other effect.
 * Returns which of the calls like it this is, for matcher_release_key if nothing comes of it. */
uint32_t matcher_assign_key(struct matcher *matcher, struct effect *effect);
void matcher_release_key(struct matcher *matcher, const struct effect *effect, uint32_t occurrence);
