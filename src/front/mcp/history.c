#include "front/mcp/history.h"

#include "front/mcp/report.h"

#include <stdlib.h>
#include <string.h>

#define RUNS_MAX 1000
#define JOURNAL_BYTES_MAX (256 * MIB)
#define RECAPS_AT_ONCE 5

static struct record *latest(const struct history *history)
{
    return TAILQ_FIRST(&history->records);
}

void history_init(struct history *history)
{
    TAILQ_INIT(&history->records);
}

static void forget(struct history *history, struct record *record)
{
    TAILQ_REMOVE(&history->records, record, others);
    buffer_free(&record->journal);
    free(record->effects);
    json_decref(record->ids);
    free(record->answered_by);
    free(record->recapped_by);
    free(record);
}

void history_free(struct history *history)
{
    while (latest(history))
        forget(history, latest(history));
}

struct record *history_add(struct history *history)
{
    struct record *record = memory_new(sizeof *record);
    record->ids = json_object();
    TAILQ_INSERT_HEAD(&history->records, record, others);
    return record;
}

struct record *history_find(const struct history *history, const char *run)
{
    struct record *record = latest(history);
    while (record && !json_object_get(record->ids, run))
        record = TAILQ_NEXT(record, others);
    return record;
}

struct record *history_find_unheard(const struct history *history, struct digest call,
                                    bool presumed_lost)
{
    struct record *record = latest(history);
    while (record && !digest_equals(record->call, call))
        record = TAILQ_NEXT(record, others);
    return record && record->effects && (presumed_lost || !record->answered_by) ? record : NULL;
}

void history_absorb(struct history *history, struct record *record, const struct sandbox *sandbox)
{
    for (struct record *each = latest(history), *older; each; each = older) {
        older = TAILQ_NEXT(each, others);
        if (each->unfinished_in == sandbox && !each->is_in_use) {
            json_object_update(record->ids, each->ids);
            forget(history, each);
        }
    }
}

void history_leave_session(struct history *history, const struct sandbox *sandbox)
{
    for (struct record *each = latest(history); each; each = TAILQ_NEXT(each, others)) {
        if (each->unfinished_in == sandbox)
            each->unfinished_in = NULL;
    }
}

static void forget_oldest(struct history *history)
{
    size_t runs = 0, bytes = 0;
    for (struct record *record = latest(history), *older; record; record = older) {
        older = TAILQ_NEXT(record, others);
        runs += json_object_size(record->ids);
        bytes += record->journal.length;
        if ((runs > RUNS_MAX || bytes > JOURNAL_BYTES_MAX) && !record->is_in_use)
            forget(history, record);
    }
}

static void keep_effects(struct record *record, const json_t *summary)
{
    scoped_buffer lines = {0};
    report_add_effects(&lines, summary);
    record->is_due |= strcmp(buffer_data(&lines), record->effects ?: "") != 0;
    string_replace(&record->effects, lines.length ? span_copy(buffer_span(&lines)) : NULL);
}

void history_update(struct history *history, struct record *record, struct digest call,
                    const struct result *result)
{
    if (result) {
        const char *id = value_text(json_object_get(result->fields, "id"));
        TAILQ_REMOVE(&history->records, record, others);
        TAILQ_INSERT_HEAD(&history->records, record, others);
        json_object_set(record->ids, id, json_true());
        snprintf(record->last_id.text, sizeof record->last_id.text, "%s", id);
        record->status = result->status;
        record->call = call;
        buffer_free(&record->journal);
        buffer_add(&record->journal, result->journal);
        string_replace(&record->answered_by, NULL);
        keep_effects(record, result->summary);
        forget_oldest(history);
    }
    record->is_in_use = false;
    if (!record->journal.length)
        forget(history, record);
}

/* Returns how many there are. */
static size_t choose_recaps(const struct history *history, const char *run,
                            struct record *chosen[RECAPS_AT_ONCE])
{
    size_t count = 0;
    for (struct record *each = latest(history); each; each = TAILQ_NEXT(each, others)) {
        if (each->is_due && !json_object_get(each->ids, run) && count < RECAPS_AT_ONCE)
            chosen[count++] = each;
    }
    return count;
}

void history_add_recaps(const struct history *history, const char *run, struct buffer *out)
{
    struct record *chosen[RECAPS_AT_ONCE];
    for (size_t i = choose_recaps(history, run, chosen); i--;) {
        const struct record *record = chosen[i];
        buffer_add_format(out,
                          "note: In case its result did not reach you, the earlier run %s (%s) "
                          "made the calls below. To finish its job without repeating them, give "
                          "that id as resume.%s\n",
                          record->last_id.text, record->status, record->effects ?: "");
    }
}

void history_delivered(struct history *history, const char *run, const char *receipt, bool prompt)
{
    struct record *chosen[RECAPS_AT_ONCE], *own = history_find(history, run);
    for (size_t i = prompt ? choose_recaps(history, run, chosen) : 0; i--;) {
        chosen[i]->is_due = false;
        string_replace(&chosen[i]->recapped_by, string_copy(receipt));
    }
    if (own)
        string_replace(&own->answered_by, string_copy(receipt));
}

void history_unheard(struct history *history, const char *receipt)
{
    for (struct record *each = latest(history); each; each = TAILQ_NEXT(each, others)) {
        if (each->answered_by && strcmp(each->answered_by, receipt) == 0)
            string_replace(&each->answered_by, NULL);
        each->is_due |= each->recapped_by && strcmp(each->recapped_by, receipt) == 0;
    }
}
