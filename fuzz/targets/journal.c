/* A saved journal. */
#include "harness.h"

#include "gate/replay/journal.h"
#include "gate/replay/matcher.h"
#include "gate/replay/summary.h"

/* Each effect is found by its own fingerprints, until it has been matched. */
static void match_all(struct journal *journal)
{
    scoped(matcher_free) struct matcher matcher;
    matcher_init(&matcher, journal, &(struct toolset){0});
    for (size_t i = 0; i < journal->count; i++) {
        struct effect *effect = journal->effects[i];
        const struct fingerprints *own = &effect->fingerprints;
        if (!fingerprints_first(own, FINGERPRINT_GIVEN))
            continue;
        if (effect->state == EFFECT_DENIED)
            require(matcher_find_denial(&matcher, own));
        else
            require(matcher_find(&matcher, own).effect);
        effect->flags |= EFFECT_REACHED;
    }
}

static void require_stable(const struct journal *journal)
{
    scoped(journal_free) struct journal copy = {0};
    scoped_buffer saved = {0};
    scoped_buffer saved_again = {0};
    struct error err;
    journal_save(journal, &saved);
    require(journal_load(&copy, buffer_span(&saved), &err) == 0);
    journal_save(&copy, &saved_again);
    require(same_buffers(&saved, &saved_again));
}

void fuzz(struct span input)
{
    scoped(journal_free) struct journal journal = {0};
    struct error err;
    if (journal_load(&journal, input, &err) < 0)
        return;
    scoped_json run = json_string(journal.run.text);
    require_writable(run); /* it goes into the audit log */
    scoped_json summary = summary_of(&journal, NULL);
    require_writable(summary);
    require_stable(&journal);
    scoped(journal_free) struct journal merged = {0};
    journal_add_elsewhere(&merged, &journal);
    journal_merge(&merged, &journal);
    require_stable(&merged);
    scoped_buffer grown = {0};
    journal_save(&merged, &grown);
    if (merged.count)
        journal_write_change(&merged, merged.effects[0], &grown);
    scoped(journal_free) struct journal again = {0};
    require(journal_load(&again, buffer_span(&grown), &err) == 0 && again.count == merged.count);
    journal_begin_attempt(&journal, "run-1");
    match_all(&journal);
    journal_end_question(&journal, true);
    require_stable(&journal);
    journal_begin_question(&journal);
}
