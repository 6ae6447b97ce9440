/* The inside of a gate, which its calls share. */
#pragma once

#include "gate/approval/approval.h"
#include "gate/budget/budget.h"
#include "gate/gate.h"
#include "gate/redact.h"
#include "gate/replay/matcher.h"

struct gate {
    uv_loop_t *loop;
    struct gate_settings *settings;
    struct journal *journal;
    struct run_info info;
    const struct gate_client *client;
    void *owner;

    struct gate_findings findings;
    json_t *counted_notes; /* each with how many calls it is about */
    struct id resumed;     /* the attempt before, or empty */
    struct matcher matcher;
    struct {
        uint64_t matched_ms, active_ms; /* when a call last matched an effect, and last ended */
        bool has_timed_out;             /* a call's wait has run out with no match */
    } waits;
    struct work_queue *reader;
    struct validation_job
        *orphan_validation; /* still with the reader, though its call has been freed */
    json_t *released;       /* the bindings that the tools' side may forget */
    bool has_been_slow;
    struct redactor redactor;
    struct audit_log *log; /* may be NULL */
    size_t recorded_argument_bytes;
    struct budget *budget;
    struct approvals approvals;
    struct loop_detector loop_detector;
    bool has_noted[LOOP_SIGNAL_COUNT], has_noted_state;
    TAILQ_HEAD(, call) calls;
    bool awaits_tools;
    bool is_halted; /* by a health check, or from gate_drain on */

    /* For the run's own start and end. */
    struct charge charge;
    struct audit_wait record;
    struct invocation relay; /* the query to a remote gate about the whole run */
    json_t *layers;
    bool has_started;
    const char *status;
    int exit_code;
};

void gate_note_over_budget(struct gate *gate, const char *what, const struct error *why);
/* Takes ownership of `note`, a sentence about one call with no full stop. Calls with the same
 * sentence share a note. */
void gate_note_call(struct gate *gate, char *note);
/* Adds a tool's or a hook's error message, less the secrets that it may quote. */
void gate_add_error_text(const struct gate *gate, struct span error_text, struct buffer *out);
/* The rest of gate_finish, once no other thread has any of the gate. */
void gate_settle(struct gate *gate);
