#include "sandbox/conversation.h"

#include "gate/journal_merge.h"
#include "gate/summary.h"

void conversation_begin_turn(const struct session *session, struct job *job)
{
    struct journal *journal = &job->journal;
    if (!job->conversation && journal->run.text[0] && session->conversation.length)
        job->conversation = CONVERSATION_RESUMES;
    if (job->conversation && session->conversation.length) {
        struct journal latest = {.listener = journal->listener, .owner = journal->owner};
        struct error unused;
        journal_load(&latest, buffer_span(&session->conversation), &unused);
        if (job->conversation == CONVERSATION_RESUMES) {
            journal_merge(journal, &latest);
            journal->origin = latest.origin;
            journal_free(&latest);
        } else {
            journal_free(journal);
            *journal = latest;
        }
    }
    if (job->conversation == CONVERSATION_FOLLOWS)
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

void conversation_end_turn(struct session *session, struct job *job, const struct result *result)
{
    if (job->conversation == CONVERSATION_NONE)
        return;
    bool went_well = summary_went_well(result->summary, result->status ?: "");
    /* A turn that had nothing to do with them need not list them again. */
    if (went_well && job->conversation == CONVERSATION_FOLLOWS &&
        !has_reached_an_effect(&job->journal))
        summary_leave_out_effects(result->summary);
    journal_end_question(&job->journal, went_well);
    scoped_json left = summary_of(&job->journal, NULL);
    session->has_unfinished_effects = summary_effects(left);
    buffer_free(&session->conversation);
    journal_save(&job->journal, &session->conversation);
}
