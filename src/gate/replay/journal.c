#include "gate/replay/journal.h"

#include <stdio.h>
#include <stdlib.h>

#define ANSWERS_KEPT_MAX TOOL_VALUE_MAX
#define SENT_KEPT_MAX (16 * MIB)
/* A conversation's history carries these. */
#define ANSWERS_CARRIED_MAX MIB
#define NOT_KEPT "an earlier attempt made this call, and its result was too large to keep"

static void notify_listener(const struct journal *journal, const struct effect *effect)
{
    if (!journal->listener)
        return;
    scoped_buffer bytes = {0};
    if (effect)
        journal_write_change(journal, effect, &bytes);
    else
        journal_save(journal, &bytes);
    journal->listener(journal->owner, buffer_span(&bytes), !effect, journal->count);
}

struct effect *journal_add(struct journal *journal, const char *tool)
{
    journal->effects = memory_grow(journal->effects, journal->count, sizeof(struct effect *));
    struct effect *effect = memory_new(sizeof *effect);
    *effect = (struct effect){.number = (uint32_t)journal->count, .tool = string_copy(tool)};
    return journal->effects[journal->count++] = effect;
}

/* Replaces `kept`, unless that would take `total` past `most`. Then it is left empty. */
static bool keep(struct buffer *kept, struct span bytes, size_t *total, size_t most)
{
    *total -= kept->length;
    buffer_free(kept);
    bool fits = *total + bytes.length <= most;
    if (fits && bytes.length)
        buffer_add(kept, bytes);
    *total += kept->length;
    return fits;
}

void journal_set_sent(struct journal *journal, struct effect *effect, struct span sent)
{
    keep(&effect->sent, sent, &journal->sent_bytes, SENT_KEPT_MAX);
}

static void drop_answer(struct journal *journal, struct effect *effect)
{
    if (effect->state == EFFECT_DONE)
        effect->state = EFFECT_DONE_WITHOUT_RESULT;
    keep(&effect->answer, span_of(effect->state == EFFECT_DENIED ? "" : NOT_KEPT),
         &journal->answer_bytes, SIZE_MAX);
}

void journal_set_state(struct journal *journal, struct effect *effect, enum effect_state state,
                       struct span answer)
{
    effect->state = state;
    bool is_small = answer.length <= sizeof NOT_KEPT;
    if (!keep(&effect->answer, state >= EFFECT_DONE ? answer : (struct span){0},
              &journal->answer_bytes,
              is_small || state < EFFECT_DONE ? SIZE_MAX : ANSWERS_KEPT_MAX))
        drop_answer(journal, effect);
}

void journal_settle(struct journal *journal, struct effect *effect, enum effect_state state,
                    struct span answer)
{
    journal_set_state(journal, effect, state, answer);
    notify_listener(journal, effect);
}

static void effect_free(struct journal *journal, struct effect *effect)
{
    journal->answer_bytes -= effect->answer.length;
    journal->sent_bytes -= effect->sent.length;
    free(effect->tool);
    fingerprints_free(&effect->fingerprints);
    buffer_free(&effect->sent);
    buffer_free(&effect->edit);
    buffer_free(&effect->answer);
    free(effect);
}

static void remove_those_in(struct journal *journal, enum effect_state state)
{
    size_t kept = 0;
    for (size_t i = 0; i < journal->count; i++) {
        struct effect *effect = journal->effects[i];
        if (effect->state == state) {
            effect_free(journal, effect);
            continue;
        }
        effect->number = (uint32_t)kept;
        journal->effects[kept++] = effect;
    }
    journal->count = kept;
}

static void clear_flag(struct journal *journal, uint32_t flag)
{
    for (size_t i = 0; i < journal->count; i++)
        journal->effects[i]->flags &= ~flag;
}

void journal_begin_attempt(struct journal *journal, const char *run)
{
    snprintf(journal->run.text, sizeof journal->run.text, "%s", run);
    if (!journal->origin.text[0])
        journal->origin = journal->run;
    remove_those_in(journal, EFFECT_NONE); /* so that the listener's numbers are ours */
    clear_flag(journal, EFFECT_REACHED);
    notify_listener(journal, NULL);
}

void journal_forget_denials(struct journal *journal)
{
    remove_those_in(journal, EFFECT_DENIED);
}

void journal_begin_question(struct journal *journal)
{
    budget_counters_free(&journal->counters);
    journal_forget_denials(journal);
    clear_flag(journal, EFFECT_ALLOWED | EFFECT_REACHED);
}

/* Only effects that cannot be undone are remembered: it does no harm to repeat the others, if the
 * next question asks for that. */
static void close_effect(struct journal *journal, struct effect *effect)
{
    effect->flags |= EFFECT_CLOSED;
    if (effect->state == EFFECT_UNKNOWN ||
        fingerprints_first(&effect->fingerprints, FINGERPRINT_KEY))
        return;
    journal_set_sent(journal, effect, (struct span){0});
    journal_set_state(journal, effect,
                      effect->flags & (EFFECT_IRREVERSIBLE | EFFECT_REVIEWED)
                          ? EFFECT_DONE_WITHOUT_RESULT
                          : EFFECT_NONE,
                      (struct span){0});
}

/* An effect that the answering attempt did not make or match stays open, so that it can be tried
 * again. */
static void close_answered(struct journal *journal)
{
    bool has_closed = false;
    for (size_t i = 0; i < journal->count; i++) {
        struct effect *effect = journal->effects[i];
        if (effect->state && effect->flags & (EFFECT_REACHED | EFFECT_REVIEWED)) {
            close_effect(journal, effect);
            has_closed = true;
        }
    }
    /* The key of an effect that is forgotten here must not be given out again. */
    if (has_closed)
        journal->origin = id_new("run");
}

void journal_end_question(struct journal *journal, bool all_went_well)
{
    journal_forget_denials(journal);
    if (all_went_well)
        close_answered(journal);
    remove_those_in(journal, EFFECT_NONE);
    size_t carried = 0;
    for (size_t i = journal->count; i--;) {
        struct effect *effect = journal->effects[i];
        if (carried + effect->answer.length > ANSWERS_CARRIED_MAX && effect->state == EFFECT_DONE)
            drop_answer(journal, effect);
        else if (effect->state == EFFECT_DONE)
            carried += effect->answer.length;
    }
}

void journal_free(struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++)
        effect_free(journal, journal->effects[i]);
    free(journal->effects);
    budget_counters_free(&journal->counters);
    *journal = (struct journal){0};
}
