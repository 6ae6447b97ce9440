/* The records of a sandbox's network: notes for the next result, and records for the audit log. A
 * program can cause either without end, so both are capped. */
#pragma once

#include "audit/log.h"
#include "egress/host.h"

/* The connections that one run, with its later background work, may put in an audit log. */
#define NET_AUDIT_CONNECTIONS_MAX 100000

/* All zeros is an empty one. */
struct net_audit {
    struct audit_log *log; /* of the latest run, or NULL */
    uint64_t refused;      /* lookups and connections, since it was last set to 0 */
    /* Private. */
    bool is_in_run;
    struct strings notes;
    json_t *names; /* for each that was looked up, its ports; true once it is connected to */
    uint64_t admissions, refusals;
    size_t unwritten;
    void (*closed)(void *owner);
    void *owner;
};

/* Shares `log`. */
void net_audit_begin_run(struct net_audit *audit, struct audit_log *log);
/* Moves the notes so far to `notes`. */
void net_audit_end_run(struct net_audit *audit, struct strings *notes);

void net_audit_note(struct net_audit *audit, const char *format, ...) printf_like(2);
/* A connection to a port that is not allowed never leaves the guest. These two record lookups and
 * connections, so that a note can point out a name that was looked up and never connected to. */
void net_audit_note_lookup(struct net_audit *audit, const struct host_name *name,
                           struct span ports);
void net_audit_note_connection(struct net_audit *audit, const struct host_name *name);

/* Counts a connection that is about to be admitted. False if the log may take no more of them. */
bool net_audit_admit(struct net_audit *audit);
/* The last record of a connection that was admitted. Takes ownership of `fields`. */
void net_audit_record(struct net_audit *audit, struct audit_log *log, json_t *fields);
/* The same, for one that was not. */
void net_audit_record_refusal(struct net_audit *audit, json_t *fields);
/* Calls `closed`, perhaps at once, when all is written. `audit` then holds nothing. */
void net_audit_close(struct net_audit *audit, void (*closed)(void *owner), void *owner);
