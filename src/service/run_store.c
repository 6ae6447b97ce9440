#include "service/run_store.h"

#include "gate/replay/journal.h"
#include "gate/replay/summary.h"
#include "sandbox/result_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUNS_MAX 1000
#define JOURNAL_BYTES_MAX (256 * MIB)
#define REMINDERS_AT_ONCE 5

void run_store_init(struct run_store *store, uint64_t retry_ms)
{
    *store = (struct run_store){.retry_ms = retry_ms};
    TAILQ_INIT(&store->records);
}

static void unindex_request(struct run_store *store, struct run_record *record)
{
    if (record->older)
        record->older->newer = record->newer;
    if (record->newer)
        record->newer->older = record->older;
    else if (record->older)
        map_set(&store->by_request, map_key(record->request), record->older);
    else
        map_remove(&store->by_request, map_key(record->request), record);
    record->older = record->newer = NULL;
}

static void index_request(struct run_store *store, struct run_record *record, struct digest request)
{
    record->request = request;
    record->older = map_get(&store->by_request, map_key(request));
    if (record->older)
        record->older->newer = record;
    map_set(&store->by_request, map_key(request), record);
}

static void forget(struct run_store *store, struct run_record *record)
{
    TAILQ_REMOVE(&store->records, record, link);
    for (size_t i = 0; i < record->ids.count; i++)
        map_remove(&store->by_id, span_of(record->ids.items[i]), record);
    unindex_request(store, record);
    store->journal_bytes -= record->journal.length;
    buffer_free(&record->journal);
    strings_free(&record->ids);
    free(record->effects);
    free(record->answered_by);
    free(record->reminded_by);
    free(record);
}

void run_store_free(struct run_store *store)
{
    for (struct run_record *each = TAILQ_FIRST(&store->records), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        forget(store, each);
    }
    journal_free(&store->unattributed[0]);
    journal_free(&store->unattributed[1]);
}

struct run_record *run_store_add(struct run_store *store)
{
    struct run_record *record = memory_new(sizeof *record);
    TAILQ_INSERT_HEAD(&store->records, record, link);
    return record;
}

struct run_record *run_store_find(const struct run_store *store, const char *id)
{
    return map_get(&store->by_id, span_of(id));
}

struct run_record *run_store_find_lost(const struct run_store *store, struct digest request,
                                       bool presumed_lost, uint64_t now_ms)
{
    struct run_record *latest = map_get(&store->by_request, map_key(request)), *busy = NULL;
    if (!store->retry_ms)
        return latest && latest->effects && (presumed_lost || !latest->answered_by) ? latest : NULL;
    /* Several clients may each have lost an answer to the same request. */
    for (struct run_record *each = latest; each && now_ms - each->ended_ms < store->retry_ms;
         each = each->older) {
        if (each->effects && !each->is_in_use)
            return each;
        busy = each->effects ? each : busy;
    }
    return busy;
}

static void add_id(struct run_store *store, struct run_record *record, const char *id)
{
    strings_add(&record->ids, string_copy(id));
    map_set(&store->by_id, span_of(id), record);
}

/* `record` has carried further the effects of those that were unfinished in its sandbox. */
static void absorb(struct run_store *store, struct run_record *record, const char *sandbox)
{
    for (struct run_record *each = TAILQ_FIRST(&store->records), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->is_in_use || strcmp(each->unfinished_in.text, sandbox) != 0)
            continue;
        for (size_t i = 0; i < each->ids.count; i++)
            add_id(store, record, each->ids.items[i]);
        forget(store, each);
    }
}

static void forget_oldest(struct run_store *store)
{
    struct run_record *each = TAILQ_LAST(&store->records, run_records), *newer;
    for (; each && (store->by_id.count > RUNS_MAX || store->journal_bytes > JOURNAL_BYTES_MAX);
         each = newer) {
        newer = TAILQ_PREV(each, run_records, link);
        if (!each->is_in_use)
            forget(store, each);
    }
}

static void keep_result(struct run_store *store, struct run_record *record,
                        const struct result *result)
{
    scoped_buffer effects = {0};
    result_text_add_effects(result->summary, &effects);
    record->needs_reminder |= strcmp(buffer_data(&effects), record->effects ?: "") != 0;
    string_replace(&record->effects, effects.length ? span_copy(buffer_span(&effects)) : NULL);
    string_replace(&record->answered_by, NULL);
    record->status = result->status;
    store->journal_bytes += result->journal.length - record->journal.length;
    buffer_free(&record->journal);
    buffer_add(&record->journal, result->journal);
    add_id(store, record, value_text(json_object_get(result->fields, "id")));
}

void run_store_update(struct run_store *store, struct run_record *record, struct run_ending ending)
{
    if (ending.result) {
        if (ending.conversation && summary_effects(ending.result->summary))
            absorb(store, record, ending.conversation);
        snprintf(record->unfinished_in.text, sizeof record->unfinished_in.text, "%s",
                 ending.is_unfinished ? ending.conversation : "");
        keep_result(store, record, ending.result);
        record->ended_ms = ending.now_ms;
        unindex_request(store, record);
        if (ending.request)
            index_request(store, record, *ending.request);
        TAILQ_REMOVE(&store->records, record, link);
        TAILQ_INSERT_HEAD(&store->records, record, link);
        forget_oldest(store);
    }
    record->is_in_use = false;
    if (!record->journal.length)
        forget(store, record);
}

static void expire_unattributed(struct run_store *store, uint64_t now_ms)
{
    uint64_t periods = (now_ms - store->period_start_ms) / store->retry_ms;
    for (uint64_t i = 0; i < periods && i < COUNT(store->unattributed); i++) {
        journal_free(&store->unattributed[1]);
        store->unattributed[1] = store->unattributed[0];
        store->unattributed[0] = (struct journal){0};
        store->period_start_ms = now_ms;
    }
}

void run_store_add_unattributed(struct run_store *store, struct journal *journal, uint64_t now_ms)
{
    expire_unattributed(store, now_ms);
    journal_forget_elsewhere(journal);
    for (size_t i = 0; i < COUNT(store->unattributed); i++)
        journal_merge(journal, &store->unattributed[i]);
}

void run_store_keep_unattributed(struct run_store *store, const struct result *result,
                                 uint64_t now_ms)
{
    scoped(journal_free) struct journal journal = {0};
    struct error unused;
    expire_unattributed(store, now_ms);
    if (!summary_went_well(result->summary, result->status) &&
        journal_load(&journal, result->journal, &unused) == 0)
        journal_add_elsewhere(&store->unattributed[0], &journal);
}

void run_store_deliver(struct run_store *store, const char *run, const char *delivery,
                       bool is_prompt, struct buffer *reminders)
{
    struct run_record *own = run_store_find(store, run), *chosen[REMINDERS_AT_ONCE], *each;
    size_t count = 0;
    TAILQ_FOREACH (each, &store->records, link) {
        if (each->needs_reminder && each != own && count < COUNT(chosen))
            chosen[count++] = each;
    }
    while (count--) {
        each = chosen[count];
        buffer_add_format(reminders,
                          "note: In case its result did not reach you, the earlier run %s (%s) "
                          "made the calls below. To finish its job without repeating them, give "
                          "that id as resume.%s\n",
                          each->ids.items[each->ids.count - 1], each->status, each->effects ?: "");
        each->needs_reminder = !is_prompt;
        if (is_prompt)
            string_replace(&each->reminded_by, string_copy(delivery));
    }
    if (own)
        string_replace(&own->answered_by, string_copy(delivery));
}

void run_store_undeliver(struct run_store *store, const char *delivery)
{
    struct run_record *each;
    TAILQ_FOREACH (each, &store->records, link) {
        if (each->answered_by && strcmp(each->answered_by, delivery) == 0)
            string_replace(&each->answered_by, NULL);
        each->needs_reminder |= each->reminded_by && strcmp(each->reminded_by, delivery) == 0;
    }
}
