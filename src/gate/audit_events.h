/* What a run puts in the audit log; docs/reference/audit.md lists the records. With no log, nothing
 * is written, and the functions that take a `wait` return false: there is nothing to wait for. */
#pragma once

#include "audit/log.h"
#include "gate/approval/approval.h"
#include "gate/call_list.h"
#include "gate/redact.h"

/* The run, as reviewers and the log are told of it. All is borrowed. */
struct run_info {
    const char *run;
    const char *language; /* NULL for a command */
    struct span code;
    const struct strings *argv;
    json_t *labels;
};

struct audit_events {
    struct audit_log *log; /* may be NULL */
    const struct run_info *info;
    const struct redactor *redactor;
    size_t argument_bytes; /* recorded so far */
};

/* One call. `args` is JSON, already redacted. */
struct call_facts {
    size_t number;
    const char *tool;
    struct span args;
    json_t *abridged; /* as from audit_events_abridge */
};

/* What is recorded in place of arguments that are too long for any record, or else NULL. `text` is
 * their JSON. */
json_t *audit_events_abridge(struct span text, json_t *args);

/* The program's text, less the secrets seen so far, and cut if it is very long. */
json_t *audit_events_code(const struct audit_events *audit);
/* Its command line, less those secrets too. */
json_t *audit_events_argv(const struct audit_events *audit);

/* `resumed` is the id of the attempt before, or empty. */
bool audit_events_start(struct audit_events *audit, json_t *layers, const char *resumed,
                        struct audit_wait *wait);
void audit_events_health(struct audit_events *audit, struct call_facts call,
                         const char *loop_signal, const char *action);
/* `request` is the id of the request, or empty if nobody was asked. */
void audit_events_decision(struct audit_events *audit, struct call_facts call, const char *request,
                           const struct decision *decision);
/* Before the tool runs. */
bool audit_events_call(struct audit_events *audit, struct call_facts call, bool has_effects,
                       struct audit_wait *wait);
/* Leave `call.args` empty if audit_events_call has recorded them. `wait` may be NULL. */
bool audit_events_outcome(struct audit_events *audit, struct call_facts call,
                          enum call_status status, struct span message, struct audit_wait *wait);
bool audit_events_end(struct audit_events *audit, const char *status, int exit_code,
                      struct audit_wait *wait);
