/* The inside of a gate, which its calls share. */
#pragma once

#include "gate/budget.h"
#include "gate/gate.h"

struct gate {
    uv_loop_t *loop;
    struct gate_settings *settings;
    struct journal *journal;
    struct subject subject;
    const struct gate_client *client;
    void *owner;

    struct gate_findings findings;
    struct redactor redactor;
    struct trail trail;
    struct budget *budget;
    struct approvals approvals;
    struct health health;
    bool has_noted[SYMPTOM_COUNT], has_noted_state;
    TAILQ_HEAD(, call) calls;
    bool is_halted; /* by a health check, or by gate_close */

    /* For the run's own start and end. */
    struct charge charge;
    struct audit_wait record;
    struct invocation relay; /* what it is asking about the whole run */
    json_t *layers;
    bool has_started;
    const char *status;
    int exit_code;
};

void gate_note_over_budget(struct gate *gate, const char *what, const struct error *why);
