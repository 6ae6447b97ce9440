/* Lists of effects, each found by a digest. An effect stays on a list for as long as `belongs` is
 * true of it. A look-up drops those of which it is not, so callers never remove any. */
#pragma once

#include "base/map.h"
#include "gate/replay/journal.h"

/* All zeros but for `belongs` is an empty index. */
struct effect_index {
    bool (*belongs)(const struct effect *effect);
    struct map lists; /* by fingerprint */
};

/* Adds it at the end. */
void effect_index_add(struct effect_index *index, struct fingerprint name, struct effect *effect);
/* Fills `found` with up to `most` from the start of the list, and returns how many. */
size_t effect_index_find(struct effect_index *index, struct fingerprint name, struct effect **found,
                         size_t most);
/* A number that the caller may keep with a name. It starts at zero. */
uint32_t *effect_index_counter(struct effect_index *index, struct fingerprint name);
void effect_index_free(struct effect_index *index);
