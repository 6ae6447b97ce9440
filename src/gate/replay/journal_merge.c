/* Effects that one journal learns from another, between attempts. */
#include "gate/replay/journal.h"

#include "gate/replay/effect_index.h"

#define ANSWER_SHARED_MAX (16 * KIB)

static bool has_happened(const struct effect *effect)
{
    return effect->state != EFFECT_NONE && effect->state != EFFECT_DENIED;
}

/* A key alone is not enough: an effect may have been given that of an unknown one. */
static struct fingerprint name_of(const struct effect *effect)
{
    struct digest both[2] = {effect->key};
    if (effect->fingerprints.count)
        both[1] = effect->fingerprints.items[0].digest;
    return (struct fingerprint){.digest =
                                    digest_of((struct span){(const char *)both, sizeof both})};
}

static struct effect *add_copy(struct journal *into, const struct effect *effect)
{
    struct effect *copy = journal_add(into, effect->tool);
    copy->flags = effect->flags;
    copy->key = effect->key;
    copy->final = effect->final;
    fingerprints_add_all(&copy->fingerprints, &effect->fingerprints, 0);
    journal_set_sent(into, copy, buffer_span(&effect->sent));
    buffer_add(&copy->edit, buffer_span(&effect->edit));
    return copy;
}

void journal_merge(struct journal *into, const struct journal *from)
{
    scoped(effect_index_free) struct effect_index known = {.belongs = has_happened};
    for (size_t i = 0; from->count && i < into->count; i++)
        effect_index_add(&known, name_of(into->effects[i]), into->effects[i]);
    for (size_t i = 0; i < from->count; i++) {
        const struct effect *effect = from->effects[i];
        struct effect *own;
        if (!has_happened(effect))
            continue;
        if (!effect_index_find(&known, name_of(effect), &own, 1))
            own = add_copy(into, effect);
        if (own->state <= EFFECT_UNKNOWN)
            journal_set_state(into, own, effect->state, buffer_span(&effect->answer));
    }
}

void journal_add_elsewhere(struct journal *into, const struct journal *from)
{
    scoped_string why = string_format("this very call was made by the unfinished run %s; to go on "
                                      "from there, give that id as resume",
                                      from->run.text);
    for (size_t i = 0; i < from->count; i++) {
        const struct effect *effect = from->effects[i];
        if (!has_happened(effect) || effect->flags & EFFECT_CLOSED)
            continue;
        struct effect *copy = add_copy(into, effect);
        copy->flags = EFFECT_CLOSED | EFFECT_ELSEWHERE;
        /* A key says that it is the same effect, whoever makes the call. */
        bool can_be_replayed = fingerprints_first(&effect->fingerprints, FINGERPRINT_KEY) &&
                               effect->answer.length <= ANSWER_SHARED_MAX;
        if (can_be_replayed || effect->state == EFFECT_UNKNOWN)
            journal_set_state(into, copy, effect->state, buffer_span(&effect->answer));
        else
            journal_set_state(into, copy, EFFECT_DONE_WITHOUT_RESULT, span_of(why));
    }
}

void journal_forget_elsewhere(struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++) {
        struct effect *effect = journal->effects[i];
        if (effect->flags & EFFECT_ELSEWHERE && !(effect->flags & EFFECT_REACHED))
            journal_set_state(journal, effect, EFFECT_NONE, (struct span){0});
    }
}
