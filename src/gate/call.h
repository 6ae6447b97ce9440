/* One tool call, inside the gate. steps.c decides whether it may run, perform.c runs it, and
 * call.c keeps its records from its arrival to its reply. */
#pragma once

#include "gate/state.h"

struct call {
    TAILQ_ENTRY(call) siblings;
    struct gate *gate;
    size_t entry; /* in the ledger */
    size_t step;
    const struct tool *tool;
    struct spelling args;
    char *asks_because; /* NULL unless it needs approval */
    struct observation observation;
    struct effect *effect;
    bool is_repeat; /* of an earlier attempt's call, whose outcome is unknown */
    struct charge charge;
    struct petition petition;
    struct audit_wait record;
    struct invocation invocation;
    enum {
        NOT_RUN,
        RECORDED,
        RUNNING,
        HAS_RUN,
        ENDED
    } progress;
    uint64_t started_ms;
    const char *exception; /* with `answer`, the reply that waits for its record */
    struct buffer answer;
    reply_callback *reply;
    void *owner;
};

/* Enters a call in the ledger. If that is full, replies and returns NULL. */
struct call *call_new(struct gate *gate, struct intake *intake, reply_callback *reply, void *owner);
/* Moves the arguments out of `intake`. */
void call_take_args(struct call *call, struct intake *intake);
struct call_facts call_facts_of(const struct call *call);

/* These record the outcome and reply. They return false, for a step to return: the call is gone. */
bool call_end(struct call *call, enum call_status status, struct reply reply);
bool call_turn_down(struct call *call, enum call_status status, const char *format, ...)
    printf_like(3);
/* Ends a call where it stands, with no reply. */
void call_cut_short(struct call *call);

/* `result` is empty before the call. Returns false if there is no such hook. */
bool call_start_hook(struct call *call, enum callback which, struct span result,
                     void (*done)(struct invocation *, enum tool_outcome, struct span));
/* The last step: runs the tool and after_call, and then ends the call. Returns false. */
bool call_perform(struct call *call);
