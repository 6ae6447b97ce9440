/* The runs of a service, so that they can be resumed, and so that a client which never got an
 * answer still learns what was done. A server cannot know that an answer arrived. So each run with
 * effects is told of again in the next result, and after that until one is surely delivered. */
#pragma once

#include "sandbox/run/result.h"
#include "sandbox/sandbox.h"
#include "json/canonical.h"

#include <sys/queue.h>

/* A run and those that resumed it. The id of any of them stands for all, so that resuming an early
 * one repeats nothing that a later one did. */
struct record {
    struct buffer journal; /* empty before the first result */
    char *effects;         /* the calls that are done or may be, as lines of text; or NULL */
    struct id last_id;
    uint64_t ended_ms;                   /* for its owner to set */
    const struct sandbox *unfinished_in; /* whose next turn will have its effects too; or NULL */
    bool is_in_use;                      /* by a run, which keeps it from being forgotten */
    /* Private. */
    TAILQ_ENTRY(record) others;
    json_t *ids; /* as keys */
    const char *status;
    struct digest call;
    char *answered_by, *recapped_by; /* receipts */
    bool is_due;
};

struct history {
    TAILQ_HEAD(records, record) records; /* the latest first */
};

void history_init(struct history *history);
void history_free(struct history *history);

struct record *history_add(struct history *history);
struct record *history_find(const struct history *history, const char *run);
/* The latest record of that call, if it has effects and its answer was not delivered, or is
 * `presumed_lost`. */
struct record *history_find_unheard(const struct history *history, struct digest call,
                                    bool presumed_lost);
/* Makes the ids of the records that are unfinished in `session` stand for `record`, which has
 * carried their effects further. */
void history_absorb(struct history *history, struct record *record, const struct sandbox *sandbox);
void history_leave_session(struct history *history, const struct sandbox *sandbox);
/* Ends its use. `result` is NULL if nothing ran. */
void history_update(struct history *history, struct record *record, struct digest call,
                    const struct result *result);

/* Adds what is due to be told of runs other than `run`, which may be "". */
void history_add_recaps(const struct history *history, const char *run, struct buffer *out);
/* A result with those recaps has gone out. If it was `prompt`, the client was still waiting. */
void history_delivered(struct history *history, const char *run, const char *receipt, bool prompt);
/* The client cancelled that request, and so has passed over its result. */
void history_unheard(struct history *history, const char *receipt);
