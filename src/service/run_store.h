/* An owner's past runs, so that they can be resumed, and so that a client which never got an answer
 * repeats no effect and still learns what was done. */
#pragma once

#include "base/map.h"
#include "sandbox/run/result.h"
#include "json/canonical.h"

#include <sys/queue.h>

/* A run and those that resumed it. The id of any of them stands for all, so that resuming an early
 * one repeats nothing that a later one did. */
struct run_record {
    struct buffer journal; /* empty before the first result */
    bool is_in_use;        /* by a run, which keeps it from being forgotten */
    /* Private. */
    TAILQ_ENTRY(run_record) link;
    struct strings ids; /* the last is the latest */
    const char *status;
    char *effects;           /* the calls that are done or may be, as lines of text; or NULL */
    struct id unfinished_in; /* the sandbox whose next turn will have its effects too, if any */
    uint64_t ended_ms;
    struct digest request;
    struct run_record *older, *newer; /* of the same request */
    char *answered_by, *reminded_by;  /* delivery ids */
    bool needs_reminder;
};

struct run_store {
    TAILQ_HEAD(run_records, run_record) records; /* the latest first */
    struct map by_id, by_request;
    size_t journal_bytes;
    uint64_t retry_ms; /* how long a lost answer may be asked for again, or 0 for ever */
    /* The effects of failed runs that nothing ties to their repair, in this period of retry_ms and
     * in the one before. */
    struct journal unattributed[2];
    uint64_t period_start_ms;
};

void run_store_init(struct run_store *store, uint64_t retry_ms);
void run_store_free(struct run_store *store);

/* For a first attempt. */
struct run_record *run_store_add(struct run_store *store);
/* These return NULL if there is none. The second finds a run of that request which has effects, and
 * whose answer was not delivered or is `presumed_lost`. */
struct run_record *run_store_find(const struct run_store *store, const char *id);
struct run_record *run_store_find_lost(const struct run_store *store, struct digest request,
                                       bool presumed_lost, uint64_t now_ms);

struct run_ending {
    const struct result *result;  /* NULL if nothing ran */
    const struct digest *request; /* NULL if sending that again is not to resume the run */
    const char *conversation;     /* the id of the sandbox whose conversation it joined, or NULL */
    bool is_unfinished;           /* that has effects left which a next turn may repair */
    uint64_t now_ms;
};

/* Ends the record's use. */
void run_store_update(struct run_store *store, struct run_record *record, struct run_ending ending);

/* For a run that may be the repair of any other: what it must not repeat, and what it leaves. */
void run_store_add_unattributed(struct run_store *store, struct journal *journal, uint64_t now_ms);
void run_store_keep_unattributed(struct run_store *store, const struct result *result,
                                 uint64_t now_ms);

/* A server cannot know that an answer arrived. So each run with effects is mentioned again in the
 * next answer, and after that until one is surely delivered. This adds those reminders, for the
 * answer that is going out as `delivery`. `run` is its own run or "". If it `is_prompt`, the client
 * was still waiting. */
void run_store_deliver(struct run_store *store, const char *run, const char *delivery,
                       bool is_prompt, struct buffer *reminders);
/* The client cancelled that request, and so has passed over its answer. */
void run_store_undeliver(struct run_store *store, const char *delivery);
