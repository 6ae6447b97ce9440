/* The gate of one run. Every tool call passes through it: pipeline.c has the steps. */
#pragma once

#include "audit/log.h"
#include "gate/replay/journal.h"
#include "gate/validate.h"
#include "loop/file_jobs.h"
#include "loop/work_queue.h"

/* The run, as reviewers and the log are told of it. All is borrowed. */
struct run_info {
    const char *run;
    const char *language; /* NULL for a command */
    struct span code;
    const struct strings *argv;
    json_t *labels;
};

/* What the program gets: JSON, or the exception to raise and its message. */
struct reply {
    const char *exception; /* NULL for a value */
    struct span body;
    struct span edit; /* with a value: empty, or one line of JSON on what a reviewer changed */
};
/* Adds "ok" and any edit, or the exception, with no newline. */
void reply_add_first_line(struct reply reply, struct buffer *out);
/* Must not call back into the gate. */
typedef void reply_callback(void *owner, struct reply reply);

/* `opened` and `finished` may come before the function that asks for them returns. The other two
 * must not call back into the gate. */
struct gate_client {
    /* Unless there is a failure or the findings are over budget, the program may start. */
    void (*opened)(void *owner, const struct error *failure);
    /* Whether any call is waiting for a person. */
    void (*waiting)(void *owner, bool is_waiting);
    /* A health check wants the run stopped. No more calls are served. */
    void (*unhealthy)(void *owner);
    /* `failure` is set if the audit log lacks some of this run. The gate may now be freed. */
    void (*finished)(void *owner, const struct error *failure);
    void (*idle)(void *owner); /* see gate_await_tools */
};

struct gate_findings {
    struct call_list call_list;
    struct strings notes;
    bool is_over_budget;
};

struct gate;

/* `reader`, `settings`, `journal` and all in `info` are borrowed. The settings and the journal
 * change as it works. */
struct gate *gate_new(struct work_queue *reader, struct file_jobs *file_jobs,
                      struct gate_settings *settings, struct journal *journal, struct run_info info,
                      const struct gate_client *client, void *owner);
/* Starts from the journal as it is now, counts the run against the day's budget, and records its
 * start. */
void gate_open(struct gate *gate, json_t *layers);
/* Replies once, perhaps before it returns, unless the gate is closed first. `validated` must come
 * from the gate's own settings, and is good only for validated_call_free afterwards. */
void gate_call(struct gate *gate, struct validated_call *validated, reply_callback *reply,
               void *owner);
/* Starts nothing more, and abandons every call but those whose tools are making an effect. */
void gate_drain(struct gate *gate);
/* After that: returns whether any is left, and then the client's `idle` is called when none is. */
bool gate_await_tools(struct gate *gate);
/* Abandons all that is under way. From here on nothing more is run, and the findings are final. */
void gate_close(struct gate *gate);
/* The run's id, labels, language, command and code, less the secrets that its calls carried. */
json_t *gate_describe_run(const struct gate *gate);
/* Any text of the run as a JSON string, less the same secrets. */
json_t *gate_redact(const struct gate *gate, struct span text);
/* The same for its first `limit` bytes. The rest is only counted. */
json_t *gate_redact_start(const struct gate *gate, struct span text, size_t limit);
const struct gate_findings *gate_findings(const struct gate *gate);
/* For a model to read: the calls that are "done" or "unknown", of this attempt and those before,
 * and this one's that are "not_done". See replay/summary.h. */
json_t *gate_summarise(const struct gate *gate);
/* Borrowed, and NULL if the run has none. */
struct audit_log *gate_audit_log(const struct gate *gate);
/* After gate_close: records the end, and waits for all to reach the disk. */
void gate_finish(struct gate *gate, const char *status, int exit_code);
void gate_free(struct gate *gate);
