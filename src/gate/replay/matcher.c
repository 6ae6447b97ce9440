#include "gate/replay/matcher.h"

#include <sys/param.h>

/* More than the calls that a run can have at once, so that one of these is not busy. */
#define CANDIDATES_MAX 128

static bool is_unmatched(const struct effect *effect)
{
    return !(effect->flags & EFFECT_REACHED);
}

static bool is_uncertain(const struct effect *effect)
{
    return effect->state == EFFECT_UNKNOWN || effect->has_raised || effect->flags & EFFECT_CLOSED;
}

static bool is_unknown(const struct effect *effect)
{
    return effect->state == EFFECT_UNKNOWN;
}

static bool exists(const struct effect *effect)
{
    return effect->state != EFFECT_NONE;
}

static struct fingerprint name_of_tool(const char *tool)
{
    return (struct fingerprint){.digest = digest_of(span_of(tool))};
}

/* Lists it under each of its fingerprints, of which `flags` are kept apart. */
static void add_by_arguments(struct effect_index *index, struct effect *effect, unsigned flags)
{
    for (size_t i = 0; i < effect->fingerprints.count; i++) {
        struct fingerprint name = effect->fingerprints.items[i];
        name.form &= (unsigned char)(FINGERPRINT_KIND | flags);
        if ((name.form & FINGERPRINT_KIND) != FINGERPRINT_KEY)
            effect_index_add(index, name, effect);
    }
}

static struct effect *find_first(struct effect_index *index, const struct fingerprints *call,
                                 unsigned flags, bool may_be_busy)
{
    struct effect *found[CANDIDATES_MAX];
    for (size_t i = 0; i < call->count; i++) {
        struct fingerprint name = call->items[i];
        if (name.form & FINGERPRINT_REDACTED || !fingerprint_is_whole(name))
            continue;
        name.form = (unsigned char)((name.form & FINGERPRINT_KIND) | flags);
        size_t count = effect_index_find(index, name, found, COUNT(found));
        for (size_t j = 0; j < count; j++) {
            if (may_be_busy || !found[j]->is_busy)
                return found[j];
        }
    }
    return NULL;
}

static struct effect *find_by_arguments(struct effect_index *index, const struct fingerprints *call,
                                        unsigned flags)
{
    return find_first(index, call, flags, false);
}

static void note_if_irreversible(struct matcher *matcher, struct effect *effect)
{
    if (exists(effect) && effect->flags & EFFECT_IRREVERSIBLE && !is_unmatched(effect))
        add_by_arguments(&matcher->irreversible, effect, 0);
}

struct effect *matcher_find_alike(struct matcher *matcher, enum match_kind kind,
                                  const struct fingerprints *call)
{
    struct effect_index *index = kind == MATCH_SUSPECTED ? &matcher->unmatched : &matcher->unknown;
    struct effect *found = NULL;
    for (size_t i = 0; i < call->count && !found; i++) {
        struct fingerprint name = {FINGERPRINT_LIKENESS, call->items[i].digest};
        if ((call->items[i].form & FINGERPRINT_KIND) == FINGERPRINT_LIKENESS)
            effect_index_find(index, name, &found, 1);
    }
    return found;
}

void matcher_note_start(struct matcher *matcher, struct effect *effect)
{
    note_if_irreversible(matcher, effect);
    for (size_t i = 0; i < effect->fingerprints.count; i++) {
        struct fingerprint name = effect->fingerprints.items[i];
        name.form &= FINGERPRINT_KIND;
        if (name.form == FINGERPRINT_KEY)
            effect_index_add(&matcher->by_key, name, effect);
    }
}

/* A key that was edited comes before the one that was sent. */
static struct match find_by_key(struct matcher *matcher, const struct fingerprints *call)
{
    struct effect *found[CANDIDATES_MAX];
    for (size_t i = call->count; i--;) {
        struct fingerprint name = {FINGERPRINT_KEY, call->items[i].digest};
        if ((call->items[i].form & FINGERPRINT_KIND) != FINGERPRINT_KEY)
            continue;
        size_t count = effect_index_find(&matcher->by_key, name, found, COUNT(found));
        for (size_t j = 0; j < count; j++) {
            if (fingerprints_agree(call, &found[j]->fingerprints))
                return (struct match){MATCH_SAME, found[j]};
        }
        if (count)
            return (struct match){MATCH_KEY_ONLY, found[count - 1]};
    }
    return (struct match){0};
}

struct match matcher_find(struct matcher *matcher, const struct fingerprints *call)
{
    struct match match = find_by_key(matcher, call);
    if (match.kind)
        return match;
    /* One call may have been edited into what another was sent as. */
    struct effect *effect = find_by_arguments(&matcher->unmatched, call, 0)
                                ?: find_by_arguments(&matcher->unmatched, call, FINGERPRINT_EDITED);
    if (effect)
        return (struct match){MATCH_SAME, effect};
    effect = find_by_arguments(&matcher->uncertain, call, 0);
    if (effect)
        return (struct match){is_unknown(effect) ? MATCH_SAME : MATCH_REPEAT, effect};
    effect = matcher->failures ? find_first(&matcher->irreversible, call, 0, true) : NULL;
    if (effect && effect->failures_before < matcher->failures)
        return (struct match){MATCH_REPEAT, effect};
    return (struct match){0};
}

size_t matcher_find_unmatched(struct matcher *matcher, const char *tool, struct effect **found,
                              size_t most)
{
    struct effect_index *index = &matcher->unmatched_by_tool;
    if (!index->lists.count)
        return 0;
    return effect_index_find(index, name_of_tool(tool), found, most)
               ?: effect_index_find(index, name_of_tool(""), found, most);
}

const struct effect *matcher_find_denial(struct matcher *matcher, const struct fingerprints *call)
{
    return find_by_arguments(&matcher->denied, call, 0);
}

void matcher_note_outcome(struct matcher *matcher, struct effect *effect)
{
    if (is_uncertain(effect))
        add_by_arguments(&matcher->uncertain, effect, 0);
    if (is_unknown(effect))
        add_by_arguments(&matcher->unknown, effect, 0);
    note_if_irreversible(matcher, effect);
}

/* What the calls have in common that could be told apart only by their order. */
static struct fingerprint identity_of(const struct effect *effect)
{
    const struct fingerprints *set = &effect->fingerprints;
    return *(fingerprints_first(set, FINGERPRINT_KEY)
                 ?: fingerprints_first(set, FINGERPRINT_BOUND));
}

uint32_t matcher_assign_key(struct matcher *matcher, struct effect *effect)
{
    struct fingerprint identity = identity_of(effect), name = {0};
    uint32_t *next = effect_index_counter(&matcher->keys_given, identity);
    struct effect *holder;
    do {
        scoped_buffer seed = {0};
        buffer_add_text(&seed, matcher->journal->origin.text);
        buffer_add(&seed, (struct span){(const char *)&identity.digest, sizeof identity.digest});
        buffer_add_u32(&seed, (*next)++);
        name.digest = digest_of(buffer_span(&seed));
    } while (effect_index_find(&matcher->keys_given, name, &holder, 1));
    effect->key = name.digest;
    effect_index_add(&matcher->keys_given, name, effect);
    return *next - 1;
}

void matcher_release_key(struct matcher *matcher, const struct effect *effect, uint32_t occurrence)
{
    uint32_t *next = effect_index_counter(&matcher->keys_given, identity_of(effect));
    *next = MIN(*next, occurrence);
}

static void add_earlier(struct matcher *matcher, struct effect *effect, const struct tool *tool)
{
    effect_index_add(&matcher->keys_given, (struct fingerprint){.digest = effect->key}, effect);
    matcher_note_start(matcher, effect);
    matcher_note_outcome(matcher, effect);
    if (effect->flags & EFFECT_CLOSED)
        return;
    add_by_arguments(&matcher->unmatched, effect, FINGERPRINT_EDITED);
    if (!tool || !tool->key || !fingerprints_first(&effect->fingerprints, FINGERPRINT_KEY))
        effect_index_add(&matcher->unmatched_by_tool, name_of_tool(effect->tool), effect);
}

void matcher_init(struct matcher *matcher, struct journal *journal, const struct toolset *tools)
{
    *matcher = (struct matcher){
        .journal = journal,
        .unmatched.belongs = is_unmatched,
        .unmatched_by_tool.belongs = is_unmatched,
        .uncertain.belongs = is_uncertain,
        .unknown.belongs = is_unknown,
        .irreversible.belongs = exists,
        .by_key.belongs = exists,
        .denied.belongs = exists,
        .keys_given.belongs = exists,
    };
    for (size_t i = 0; i < journal->count; i++) {
        struct effect *effect = journal->effects[i];
        if (effect->state == EFFECT_DENIED)
            add_by_arguments(&matcher->denied, effect, 0);
        else
            add_earlier(matcher, effect, toolset_get(tools, effect->tool));
    }
}

void matcher_free(struct matcher *matcher)
{
    effect_index_free(&matcher->unmatched);
    effect_index_free(&matcher->unmatched_by_tool);
    effect_index_free(&matcher->uncertain);
    effect_index_free(&matcher->unknown);
    effect_index_free(&matcher->irreversible);
    effect_index_free(&matcher->by_key);
    effect_index_free(&matcher->denied);
    effect_index_free(&matcher->keys_given);
}
