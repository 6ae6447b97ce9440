/* Carries effects from one turn of an open sandbox to the next. See `conversation` in spec.h. */
#include "gate/replay/journal.h"
#include "gate/replay/summary.h"
#include "sandbox/run/state.h"

/* The turn that this one repairs need not have known that it began a conversation. */
static void add_last_effects(struct sandbox *sandbox, struct journal *journal)
{
    scoped(journal_free) struct journal last = {0};
    struct error unused;
    journal_load(&last, buffer_span(&sandbox->last_effects), &unused);
    journal_merge(journal, &last);
    buffer_free(&sandbox->last_effects);
}

void conversation_begin_turn(struct run *run)
{
    struct sandbox *sandbox = run->sandbox;
    struct run_spec *spec = &run->spec;
    struct journal *journal = &spec->journal;
    if (!spec->conversation && journal->run.text[0] && sandbox->conversation.length)
        spec->conversation = CONVERSATION_RESUMES;
    if (spec->conversation && sandbox->conversation.length) {
        struct journal latest = {.listener = journal->listener, .owner = journal->owner};
        struct error unused;
        journal_load(&latest, buffer_span(&sandbox->conversation), &unused);
        if (spec->conversation == CONVERSATION_RESUMES) {
            journal_merge(journal, &latest);
            journal->origin = latest.origin;
            journal_free(&latest);
        } else {
            journal_free(journal);
            *journal = latest;
        }
    }
    if (spec->conversation && sandbox->last_effects.length)
        add_last_effects(sandbox, journal);
    if (spec->conversation == CONVERSATION_FOLLOWS)
        journal_begin_question(journal);
}

static bool has_reached_an_effect(const struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++) {
        if (journal->effects[i]->flags & EFFECT_REACHED)
            return true;
    }
    return false;
}

void conversation_end_turn(struct run *run)
{
    struct sandbox *sandbox = run->sandbox;
    struct run_spec *spec = &run->spec;
    bool went_well = summary_went_well(run->result.summary, run->result.status ?: "");
    if (spec->conversation == CONVERSATION_NONE) {
        if (sandbox->is_persistent && has_reached_an_effect(&spec->journal)) {
            journal_end_question(&spec->journal, went_well);
            buffer_free(&sandbox->last_effects);
            journal_save(&spec->journal, &sandbox->last_effects);
        }
        return;
    }
    /* A turn that had nothing to do with them need not list them again. */
    if (went_well && spec->conversation == CONVERSATION_FOLLOWS &&
        !has_reached_an_effect(&spec->journal))
        summary_leave_out_effects(run->result.summary);
    journal_end_question(&spec->journal, went_well);
    scoped_json left = summary_of(&spec->journal, NULL);
    sandbox->has_unfinished_effects = summary_effects(left);
    buffer_free(&sandbox->conversation);
    journal_save(&spec->journal, &sandbox->conversation);
}
