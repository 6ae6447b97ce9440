/* What a run puts in the audit log; docs/reference/audit.md lists the records. With no log, nothing
 * is written, and the functions that take a `wait` return false: there is nothing to wait for. */
#pragma once

#include "audit/log.h"
#include "gate/approval/approval.h"
#include "gate/call_list.h"
#include "gate/redact.h"

/* The run, as reviewers and the log are told of it. All is borrowed. */
struct subject {
    const char *run;
    const char *language; /* NULL for a command */
    struct span code;
    const struct strings *argv;
    json_t *labels;
};

struct trail {
    struct audit_log *log; /* may be NULL */
    const struct subject *subject;
    const struct redactor *redactor;
    size_t argument_bytes; /* recorded so far */
};

/* One call. `args` is JSON, already redacted. */
struct call_facts {
    size_t number;
    const char *tool;
    struct span args;
    json_t *abridged; /* as from trail_abridge */
};

/* What is recorded in place of arguments that are too long for any record, or else NULL. `text` is
 * their JSON. */
json_t *trail_abridge(struct span text, json_t *args);

/* The program's text, less the secrets seen so far, and cut if it is very long. */
json_t *trail_code(const struct trail *trail);
/* Its command line, less those secrets too. */
json_t *trail_argv(const struct trail *trail);

/* `resumed` is the id of the attempt before, or empty. */
bool trail_start(struct trail *trail, json_t *layers, const char *resumed, struct audit_wait *wait);
void trail_health(struct trail *trail, struct call_facts call, const char *symptom,
                  const char *treatment);
/* `request` is the id of the request, or empty if nobody was asked. */
void trail_decision(struct trail *trail, struct call_facts call, const char *request,
                    const struct decision *decision);
/* Before the tool runs. */
bool trail_call(struct trail *trail, struct call_facts call, bool has_effects,
                struct audit_wait *wait);
/* Leave `call.args` empty if trail_call has recorded them. `wait` may be NULL. */
bool trail_outcome(struct trail *trail, struct call_facts call, enum call_status status,
                   struct span message, struct audit_wait *wait);
bool trail_end(struct trail *trail, const char *status, int exit_code, struct audit_wait *wait);
