/* What a sandbox's network has to tell: notes for the next result, and records for the audit log.
 * A program can cause either without end, so both are capped. */
#pragma once

#include "audit/log.h"
#include "egress/host.h"

/* The connections that one run, with its later background work, may put in an audit log. */
#define LOGBOOK_CONNECTIONS_MAX 100000

/* The run that answers for a connection. All zeros, or one with no log, records nothing. */
struct witness {
    struct audit_log *log;
    json_t *run; /* the fields that each of its records has */
};

struct witness witness_share(struct witness witness);
/* Takes ownership of `fields`. Returns false, and never tells `wait`, if there is no log. */
bool witness_record(struct witness witness, const char *event, json_t *fields, bool durably,
                    struct audit_wait *wait);
void witness_free(struct witness *witness);

/* All zeros is an empty one. */
struct logbook {
    struct witness witness; /* the latest run */
    uint64_t refused;       /* lookups and connections, since it was last set to 0 */
    /* Private. */
    bool is_in_run;
    struct strings notes;
    json_t *names; /* for each that was looked up, its ports; true once it is connected to */
    uint64_t admissions, refusals;
    size_t unwritten;
    void (*closed)(void *owner);
    void *owner;
};

/* Shares `witness`. */
void logbook_begin_run(struct logbook *logbook, struct witness witness);
/* Moves the notes so far to `notes`. */
void logbook_end_run(struct logbook *logbook, struct strings *notes);

void logbook_note(struct logbook *logbook, const char *format, ...) printf_like(2);
/* A connection to another port never leaves the guest. These two let a note tell of it. */
void logbook_expect(struct logbook *logbook, const struct host_name *name, struct span ports);
void logbook_arrive(struct logbook *logbook, const struct host_name *name);

/* Counts a connection that is about to be admitted. False if the log may take no more of them. */
bool logbook_admit(struct logbook *logbook);
/* The last record of a connection that was admitted. Takes ownership of `fields`. */
void logbook_record(struct logbook *logbook, struct witness witness, json_t *fields);
/* The same, for one that was not. */
void logbook_record_refusal(struct logbook *logbook, json_t *fields);
/* Calls `closed`, perhaps at once, when all is written. The logbook then holds nothing. */
void logbook_close(struct logbook *logbook, void (*closed)(void *owner), void *owner);
