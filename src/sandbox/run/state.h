/* The inside of a run. run.c takes it from the queue to the start of its program, execute.c to the
 * program's end, and finish.c to its result. */
#pragma once

#include "loop/timer.h"
#include "sandbox/run/deadlines.h"
#include "sandbox/run/guest_requests.h"
#include "sandbox/run/run.h"
#include "sandbox/run/streams.h"

struct run {
    const struct run_client *client;
    void *owner;
    enum {
        QUEUED,
        PREPARING, /* the gate opens, and the files go in */
        RUNNING,
        INTERRUPTING,
        CLEANING_UP,
        FINISHING,
    } phase;
    struct task task;
    struct sandbox *sandbox;
    struct guest *guest;    /* once it has begun */
    struct options options; /* the sandbox's, with this run's limits and labels */
    struct run_spec spec;
    struct buffer command;
    size_t uploaded;
    struct channel *upload;
    struct gate *gate;
    struct guest_requests *guest_requests;
    struct streams streams;
    struct run_facts facts;
    struct timer *deadline; /* of the current phase */
    struct deadlines limits;
    uint64_t started_ns;
    unsigned interrupts;
    bool guest_is_unusable; /* for another run */
    bool was_cancelled_by_client;
    bool has_failed;
    struct error failure;
    struct result result;
};

/* finish.c. The finishing is deferred, since the caller may be reading the stream. */
void run_finish_soon(void *owner);
/* Ends the wait for tools that run_finish_soon may have begun. */
void run_finish_now(void *owner);
/* For the gate to call when it has finished: logs the run, tells its client, and frees it. */
void run_report(void *owner, const struct error *failure);

/* execute.c. Those that serve as callbacks too take the run as `owner`. */
void run_execute(struct run *run);
void run_stop(void *owner, enum stop_reason reason);
/* The program's time is over, and so is its right to call tools. */
void run_end_program(struct run *run);
int run_on_exited(void *owner, int exit_code, struct error *err);
