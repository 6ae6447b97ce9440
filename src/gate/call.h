/* One tool call, inside the gate. bind.c binds its arguments. pipeline.c decides whether it may
 * run, with replay/replay.c and approval/ask.c. dispatch.c runs it, and call.c keeps its records
 * throughout. */
#pragma once

#include "gate/state.h"
#include "loop/timer.h"

/* A change to the arguments, while they are being bound again. Each buffer is JSON. */
struct call_change {
    struct buffer bound, shown; /* as they were */
    struct buffer wanted;
    bool is_by_reviewer;
};

struct call {
    TAILQ_ENTRY(call) link;
    struct gate *gate;
    size_t entry; /* its index in the call list */
    size_t step;
    const struct tool *tool;
    struct buffer sent;    /* the program's own arguments, redacted; empty if they are long */
    struct buffer given;   /* what `args` were bound from; empty if that changed nothing */
    struct call_args args; /* bound, from the first step on */
    struct digest digest, subject; /* as in validate.h; with a key, the subject is its digest */
    struct fingerprints fingerprints;
    bool has_placeholder, has_binding, is_validated;
    struct validation_job *validation;
    struct call_change change;
    struct buffer before_hook; /* the arguments as shown; empty unless the hook changed them */
    json_t *edit;              /* a reviewer's, as in edit.h, or NULL */

    struct match match;
    struct effect *effect; /* that it makes, or tries again */
    bool is_retry;
    uint32_t occurrence;
    bool holds_key; /* so another call with its key must wait */
    bool is_waiting;
    struct timer *wait_timer;
    uint64_t waiting_since_ms;

    char *asks_because;      /* NULL unless the policy wants approval */
    char *forced_ask_reason; /* a reason to ask that no allow rule overrides, or NULL */
    bool ran_before_hook, ran_health_check, seems_unhealthy, has_taken_earlier_edit;
    bool is_approved;
    const struct effect *approved_despite; /* the match that the reviewer was told of */
    struct observation observation;
    struct charge charge;
    struct approval_request approval;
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
    struct buffer answer, edit_notice;
    reply_callback *reply;
    void *owner;
};

/* Moves the arguments out of `validated`. */
void call_take_args(struct call *call, struct validated_call *validated);

/* Each of these ends the call or takes it through the steps, now or later. It may be gone by the
 * time that they return. */
void call_bind(struct call *call, struct validated_call *validated);
void call_change_args(struct call *call, json_t *wanted, bool is_by_reviewer);
void call_take_decision(struct call *call, const struct decision *decision);
void call_proceed(struct call *call);

json_t *call_binding_id(const struct call *call);
void call_drop_binding(struct call *call);
void call_change_free(struct call_change *change);

/* A step returns true to go on. Else it has ended the call, or will call call_proceed later, and
 * the call may be gone already. */
bool replay_match(struct call *call);
bool replay_check_ambiguous(struct call *call);
bool call_seek_approval(struct call *call);

/* Why the call needs approval, or NULL. */
const char *call_ask_reason(const struct call *call);
/* For a call that cannot run: replays it if it is a done effect, and returns whether it did. */
bool replay_if_done(struct call *call);
/* Why a person must be asked about the call's match, for free(), or NULL if it has none. */
char *replay_explain(struct call *call);
/* What a program can do about such a call, if it is denied. */
const char *replay_advice(const struct call *call);
/* When a call ends, or is to be matched again. */
void replay_release(struct call *call);

/* These record the outcome and reply. They return false, for a step to return: the call is gone. */
bool call_end(struct call *call, enum call_status status, struct reply reply);
bool call_reject(struct call *call, enum call_status status, const char *format, ...)
    printf_like(3);
/* Ends a call at whatever step it is in, with no reply. */
void call_abort(struct call *call);

/* `result` is empty before the call. Returns false if there is no such hook. */
bool call_start_hook(struct call *call, enum callback which, struct span result,
                     invocation_callback *done);
/* The last step: runs the tool and after_call, and then ends the call. Returns false. */
bool call_dispatch(struct call *call);

/* remote_gate.c has a gate that decides nothing: its "relay" callback stands for the run's real
 * gate, in another engine. docs/internals/protocols.md has the queries and the answers. */
bool remote_gate_is_set(const struct gate *gate);
/* In place of gate_open, and of the steps of a call. */
void remote_gate_open(struct gate *gate);
void remote_gate_call(struct call *call, const char *name);
