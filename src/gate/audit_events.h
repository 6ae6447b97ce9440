/* What a run puts in the audit log; docs/reference/audit.md lists the records. With no log, nothing
 * is written, and the functions that take a `wait` return false: there is nothing to wait for. */
#pragma once

#include "gate/call.h"

/* What is recorded in place of arguments that are too long for any record, or else NULL. `text` is
 * their JSON. */
json_t *audit_events_abridge(struct span text, json_t *args);

/* The program's text, less the secrets seen so far, and cut if it is very long. */
json_t *audit_events_code(const struct gate *gate);
/* Its command line, less those secrets too. */
json_t *audit_events_argv(const struct gate *gate);

bool audit_events_start(const struct gate *gate, struct audit_wait *wait);
void audit_events_health(const struct call *call, enum loop_signal kind);
void audit_events_decision(const struct call *call, const struct decision *decision);
/* Before the tool runs. */
bool audit_events_call(const struct call *call, struct audit_wait *wait);
/* It has the arguments unless audit_events_call has recorded them. `wait` may be NULL. */
bool audit_events_outcome(const struct call *call, enum call_status status, struct span message,
                          struct audit_wait *wait);
bool audit_events_end(const struct gate *gate, struct audit_wait *wait);
