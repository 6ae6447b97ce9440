/* Turns the evidence about a run into its result. */
#pragma once

#include "gate/gate.h"
#include "sandbox/capture.h"
#include "sandbox/options.h"

/* Why the host ended a run. The first reason stands. */
enum stop_reason {
    STOP_NONE,
    STOP_ANSWERED,
    STOP_TIMEOUT,
    STOP_CPU_TIMEOUT,
    STOP_CANCELLED,
    STOP_UNHEALTHY,
    STOP_NOT_ADMITTED, /* by the day's budget of runs */
};

struct evidence {
    struct stamp id;
    enum stop_reason stop;
    int cancel_signal;
    uint64_t wall_ms;
    struct strings notes;
    /* The rest is the sandbox's own word. */
    int exit_code; /* -1 if none was reported */
    struct capture output[2];
    json_t *value, *error;
    char *value_problem;   /* why the value could not be read */
    struct buffer stack;   /* where the runner was when it was interrupted */
    struct buffer changes; /* paths, each ending with NUL */
};

void evidence_init(struct evidence *evidence, const struct options *options);
void evidence_free(struct evidence *evidence);

struct result {
    json_t *fields; /* all but stdout and stderr */
    struct span output[2];
    struct span journal; /* for a later run to resume from */
    const char *status;
    int exit_code;
    bool has_answer; /* the value came from final_answer */
};

/* The output stays with `evidence`. Release `fields` with json_decref. */
struct result result_build(struct evidence *evidence, const struct options *options,
                           const struct instance *instance, const struct gate_findings *findings);
