/* Saved, a journal is a line of JSON, then for each effect its digest, its state and the length of
 * its answer as little-endian u32, and the answer. */
#include "gate/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOURNAL_VERSION 1
#define BUCKETS 65536
#define KEPT_MAX TOOL_VALUE_MAX
#define NOT_KEPT "an earlier attempt made this call, and its result was too large to keep"

static struct effect **bucket_of(const struct journal *journal, struct digest call)
{
    return &journal->buckets[call.bytes[0] << 8 | call.bytes[1]];
}

struct effect *journal_claim(struct journal *journal, struct digest call)
{
    if (!journal->buckets)
        return NULL;
    struct effect **link = bucket_of(journal, call);
    while (*link && !digest_equals((*link)->call, call))
        link = &(*link)->next_unclaimed;
    struct effect *effect = *link;
    if (effect)
        *link = effect->next_unclaimed;
    return effect;
}

void journal_unclaim(struct journal *journal, struct effect *effect)
{
    struct effect **bucket = bucket_of(journal, effect->call);
    effect->next_unclaimed = *bucket;
    *bucket = effect;
}

struct effect *journal_begin(struct journal *journal, struct digest call)
{
    struct effect *effect = memory_new(sizeof *effect);
    *effect = (struct effect){.call = call, .state = EFFECT_UNKNOWN};
    *(journal->last ? &journal->last->next : &journal->first) = effect;
    return journal->last = effect;
}

void journal_settle(struct journal *journal, struct effect *effect, enum effect_state state,
                    struct span answer)
{
    journal->kept_bytes -= effect->answer.length;
    buffer_free(&effect->answer);
    bool fits = journal->kept_bytes + answer.length <= KEPT_MAX || state < EFFECT_DONE;
    effect->state = fits ? state : EFFECT_DONE_WITHOUT_RESULT;
    if (state >= EFFECT_DONE)
        buffer_add(&effect->answer, fits ? answer : span_of(NOT_KEPT));
    journal->kept_bytes += effect->answer.length;
}

void journal_save(const struct journal *journal, const char *run, struct buffer *saved)
{
    scoped_json header = json_pack("{si ss so}", "version", JOURNAL_VERSION, "run", run, "used",
                                   tally_json(&journal->tally));
    value_dump(header, saved);
    buffer_add_byte(saved, '\n');
    for (const struct effect *effect = journal->first; effect; effect = effect->next) {
        if (effect->state == EFFECT_NONE)
            continue;
        buffer_add(saved, (struct span){(const char *)effect->call.bytes, sizeof effect->call});
        buffer_add_u32(saved, effect->state);
        buffer_add_u32(saved, (uint32_t)effect->answer.length);
        buffer_add(saved, buffer_span(&effect->answer));
    }
}

static bool load_effect(struct journal *journal, struct span *saved)
{
    struct digest call;
    uint32_t state, length;
    struct span digest = span_take(saved, sizeof call);
    if (!span_take_u32(saved, &state) || !span_take_u32(saved, &length) || length > saved->length ||
        state == EFFECT_NONE || state > EFFECT_DONE_WITHOUT_RESULT)
        return false;
    memcpy(call.bytes, digest.data, sizeof call);
    journal_settle(journal, journal_begin(journal, call), state, span_take(saved, length));
    return true;
}

static void index_effects(struct journal *journal)
{
    struct effect *newest_first = NULL;
    for (struct effect *effect = journal->first; effect; effect = effect->next) {
        effect->next_unclaimed = newest_first;
        newest_first = effect;
    }
    journal->buckets = memory_new(BUCKETS * sizeof(struct effect *));
    for (struct effect *effect = newest_first, *older; effect; effect = older) {
        older = effect->next_unclaimed;
        journal_unclaim(journal, effect);
    }
}

int journal_load(struct journal *journal, struct span saved, struct error *err)
{
    struct span line = {0};
    span_split(&saved, '\n', &line);
    scoped_json header = value_parse(line, err);
    const char *run = json_string_value(json_object_get(header, "run"));
    if (json_integer_value(json_object_get(header, "version")) != JOURNAL_VERSION || !run ||
        strlen(run) >= sizeof journal->run.text)
        return fail_config(err, 0, "it is not the journal of a run, of version %d",
                           JOURNAL_VERSION);
    snprintf(journal->run.text, sizeof journal->run.text, "%s", run);
    if (tally_read(&journal->tally, json_object_get(header, "used"), err) < 0)
        return -1;
    while (saved.length) {
        if (!load_effect(journal, &saved))
            return fail_config(err, 0, "its journal is damaged");
    }
    index_effects(journal);
    return 0;
}

void journal_free(struct journal *journal)
{
    for (struct effect *effect = journal->first, *next; effect; effect = next) {
        next = effect->next;
        buffer_free(&effect->answer);
        free(effect);
    }
    free(journal->buckets);
    tally_free(&journal->tally);
    *journal = (struct journal){0};
}
