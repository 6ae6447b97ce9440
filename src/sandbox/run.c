#include "sandbox/run.h"

#include "base/units.h"
#include "gate/exposure.h"
#include "sandbox/bridge.h"
#include "sandbox/clock.h"
#include "sandbox/sandbox.h"
#include "sandbox/streams.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define PREPARE_MS 60000
/* On this signal the runner writes its stack, and dies. It has this long to. */
#define STACK_SIGNAL SIGXCPU
#define STACK_MS 100
/* How long the guest has to empty the sandbox and send what is left, before the host kills it. */
#define SWEEP_AFTER_EXIT_MS 5000
#define SWEEP_AFTER_STOP_MS 600

struct run {
    const struct run_client *client;
    void *owner;
    enum {
        STARTING,
        PREPARING, /* the gate opens, and the files go in */
        RUNNING,
        INTERRUPTING,
        SWEEPING,
        FINISHING
    } phase;
    struct sandbox *sandbox;
    struct job job;
    struct buffer command;
    size_t uploaded;
    struct gate *gate;
    struct bridge *bridge;
    struct streams streams;
    struct evidence evidence;
    struct timer *deadline; /* of the current phase */
    struct clock clock;
    uint64_t started_ns;
    bool has_failed;
    struct error failure;
    struct result result;
};

static void run_free(struct run *run)
{
    gate_free(run->gate);
    bridge_free(run->bridge);
    timer_free(run->deadline);
    json_decref(run->result.fields);
    evidence_free(&run->evidence);
    buffer_free(&run->command);
    job_free(&run->job);
    free(run);
}

static void on_gate_finished(void *owner, const struct error *failure)
{
    struct run *run = owner;
    scoped_buffer journal = {0};
    journal_save(&run->job.journal, run->evidence.id.text, &journal);
    run->result.journal = buffer_span(&journal);
    if (failure && !run->has_failed) {
        scoped_string note = string_format("This run is not fully recorded: %s.", failure->message);
        json_array_append_new(json_object_get(run->result.fields, "notes"),
                              value_from_text(span_of(note)));
    }
    run->client->finished(run->owner, run->has_failed ? NULL : &run->result,
                          run->has_failed ? &run->failure : NULL);
    sandbox_close(run->sandbox);
    run_free(run);
}

static void finish(void *owner)
{
    struct run *run = owner;
    struct sandbox *sandbox = run->sandbox;
    sandbox_kill(sandbox);
    if (run->has_failed) {
        gate_finish(run->gate, "not_run", -1);
        return;
    }
    sandbox_measure(sandbox);
    run->result = result_build(&run->evidence, &sandbox->options, sandbox->instance,
                               gate_findings(run->gate));
    gate_finish(run->gate, run->result.status, run->result.exit_code);
}

/* The program's time is over, and so is its right to call tools. */
static void end_program(struct run *run)
{
    if (run->phase == RUNNING)
        run->evidence.wall_ms = (uv_hrtime() - run->started_ns) / 1000000;
    clock_stop(&run->clock);
    bridge_stop(run->bridge);
    gate_close(run->gate);
}

/* From a timer, since the caller may be in the middle of reading the stream. */
static void finish_soon(void *owner)
{
    struct run *run = owner;
    if (run->phase == FINISHING)
        return;
    end_program(run);
    run->phase = FINISHING;
    timer_set(run->deadline, 0, finish);
}

static void give_up(struct run *run, const struct error *failure)
{
    run->has_failed = true;
    run->failure = *failure;
    finish_soon(run);
}

static void on_sweep_overdue(void *owner)
{
    struct run *run = owner;
    strings_add(&run->evidence.notes,
                string_copy("The sandbox was slow to end and was killed from outside; the last "
                            "output and the list of files may be incomplete."));
    finish_soon(run);
}

static void sweep(void *owner)
{
    struct run *run = owner;
    enum stop_reason stop = run->evidence.stop;
    end_program(run);
    run->phase = SWEEPING;
    sandbox_measure(run->sandbox); /* while there are processes to count */
    mux_control(&run->sandbox->mux, FRAME_SWEEP, (struct span){0});
    streams_drain(&run->streams, &run->sandbox->mux);
    bool in_time = stop == STOP_NONE || stop == STOP_ANSWERED;
    timer_set(run->deadline, in_time ? SWEEP_AFTER_EXIT_MS : SWEEP_AFTER_STOP_MS, on_sweep_overdue);
}

static void stop(void *owner, enum stop_reason reason)
{
    struct run *run = owner;
    if (run->phase > RUNNING || run->evidence.stop)
        return;
    run->evidence.stop = reason;
    bool out_of_time = reason == STOP_TIMEOUT || reason == STOP_CPU_TIMEOUT;
    if (run->phase == PREPARING) {
        finish_soon(run);
    } else if (run->phase == RUNNING && out_of_time && job_uses_runner(&run->job)) {
        end_program(run);
        run->phase = INTERRUPTING;
        mux_control_number(&run->sandbox->mux, FRAME_SIGNAL, STACK_SIGNAL);
        timer_set(run->deadline, STACK_MS, sweep);
    } else if (run->phase == RUNNING) {
        sweep(run);
    }
}

static void on_timeout(void *owner)
{
    stop(owner, STOP_TIMEOUT);
}

static void start_program(struct run *run)
{
    struct sandbox *sandbox = run->sandbox;
    run->phase = RUNNING;
    run->started_ns = uv_hrtime();
    streams_open(&run->streams, &sandbox->mux, &run->job);
    mux_control(&sandbox->mux, FRAME_START, buffer_span(&run->command));
    timer_stop(run->deadline);
    run->clock = (struct clock){.sandbox = sandbox, .expired = stop, .owner = run};
    clock_start(&run->clock, sandbox->loop);
}

static void upload_next(struct run *run);

static void on_uploaded(struct channel *channel, int errnum)
{
    struct run *run = channel->owner;
    if (run->phase != PREPARING)
        return;
    if (!errnum) {
        run->uploaded++;
        upload_next(run);
        return;
    }
    struct error err;
    error_set(&err, ERROR_CONFIG, errnum, "cannot put %s in the sandbox",
              run->job.uploads[run->uploaded].path);
    if (errnum == ENOSPC)
        error_append(&err, " (disk_limit is %s)",
                     units_format_bytes(run->sandbox->options.spec.disk_bytes).text);
    give_up(run, &err);
}

static void upload_next(struct run *run)
{
    static const struct channel_ops ops = {.closed = on_uploaded};
    if (run->uploaded == run->job.upload_count) {
        start_program(run);
        return;
    }
    struct upload *upload = &run->job.uploads[run->uploaded];
    struct channel *channel =
        channel_open(&run->sandbox->mux, CHANNEL_UPLOAD, span_of(upload->path), &ops, run);
    channel_send(channel, buffer_span(&upload->content));
    channel_end(channel);
    if (buffer_data(&upload->content) != job_code(&run->job).data) /* which reviewers are shown */
        buffer_free(&upload->content);
}

static void on_gate_opened(void *owner, const struct error *failure)
{
    struct run *run = owner;
    if (failure)
        give_up(run, failure);
    else if (gate_findings(run->gate)->is_over_budget)
        stop(run, STOP_NOT_ADMITTED);
    else
        upload_next(run);
}

static void on_waiting(void *owner, bool is_waiting)
{
    struct run *run = owner;
    clock_pause(&run->clock, is_waiting);
}

static void on_unhealthy(void *owner)
{
    struct run *run = owner;
    run->evidence.stop = STOP_UNHEALTHY;
    timer_set(run->deadline, 0, sweep);
}

static void on_started(void *owner, const struct error *failure)
{
    struct run *run = owner;
    struct sandbox *sandbox = run->sandbox;
    struct error err;
    if (failure) {
        give_up(run, failure);
    } else if (job_command(&run->job, &sandbox->options, sandbox->instance, &run->command, &err) <
               0) {
        give_up(run, &err);
    } else if (run->evidence.stop) {
        finish_soon(run);
    } else {
        run->phase = PREPARING;
        timer_set(run->deadline, PREPARE_MS, on_timeout);
        gate_open(run->gate, sandbox->instance->layers);
    }
}

static int on_request(void *owner, struct channel *channel, struct error *err)
{
    struct run *run = owner;
    if (run->phase < RUNNING)
        return fail(err, 0, "a request came before the program started");
    return bridge_accept(run->bridge, channel, err);
}

static int on_exited(void *owner, int exit_code, struct error *err)
{
    struct run *run = owner;
    if (run->phase < RUNNING || run->evidence.exit_code >= 0)
        return fail(err, 0, "it reported the exit of a program that was not running");
    run->evidence.exit_code = exit_code;
    if (run->phase < SWEEPING)
        sweep(run);
    return 0;
}

static void on_lost(void *owner, const char *reason)
{
    struct run *run = owner;
    strings_add(&run->evidence.notes, string_format("The sandbox was lost: %s.", reason));
    finish_soon(run);
}

static bool is_error_report(json_t *body)
{
    static const char *const keys[] = {"type", "message", "traceback"};
    bool valid = json_object_size(body) == COUNT(keys);
    for (size_t i = 0; i < COUNT(keys); i++)
        valid &= value_type(json_object_get(body, keys[i])) == VALUE_STRING;
    return valid;
}

static void on_report(void *owner, enum report_kind kind, json_t *body, const char *problem)
{
    struct run *run = owner;
    struct evidence *evidence = &run->evidence;
    sandbox_measure(run->sandbox); /* the runner waits, so what it ran into is still there */
    if (kind == REPORT_ERROR) {
        json_decref(evidence->error);
        evidence->error = is_error_report(body) ? json_incref(body) : NULL;
        return;
    }
    json_decref(evidence->value);
    evidence->value = json_incref(body);
    string_replace(&evidence->value_problem, problem ? string_copy(problem) : NULL);
    if (kind == REPORT_ANSWER)
        stop(run, STOP_ANSWERED);
}

static void on_output(void *owner, int stream, struct span bytes)
{
    struct run *run = owner;
    if (run->client->output)
        run->client->output(run->owner, stream, bytes);
}

static void on_wants_input(void *owner)
{
    struct run *run = owner;
    run->client->wants_input(run->owner);
}

static struct gate *make_gate(struct run *run)
{
    static const struct gate_client client = {on_gate_opened, on_waiting, on_unhealthy,
                                              on_gate_finished};
    struct job *job = &run->job;
    struct subject subject = {
        .run = run->evidence.id.text,
        .language = job->language ? job->language->names[0] : NULL,
        .code = job_code(job),
        .argv = &job->argv,
        .labels = run->sandbox->options.labels,
    };
    return gate_new(run->sandbox->loop, &job->gate, &job->journal, subject, &client, run);
}

struct run *run_once(struct engine *engine, struct options *options, struct job *job,
                     const struct run_client *client, void *owner, struct error *err)
{
    static const struct sandbox_client as_client = {on_started, on_request, on_exited, on_lost};
    static const struct streams_client for_streams = {on_output, on_wants_input, finish_soon};
    struct run *run = memory_new(sizeof *run);
    if (exposure_check(&job->gate, &options->spec, err) < 0 ||
        !(run->sandbox = sandbox_open(engine, options, &as_client, run, err))) {
        free(run);
        return NULL;
    }
    evidence_init(&run->evidence, &run->sandbox->options);
    run->client = client;
    run->owner = owner;
    run->job = *job;
    *job = (struct job){0};
    run->gate = make_gate(run);
    run->bridge = bridge_new(run->gate, &run->job.gate.tools, on_report, run);
    run->streams =
        (struct streams){.evidence = &run->evidence, .client = &for_streams, .owner = run};
    run->deadline = timer_new(&engine->loop, run);
    return run;
}

void run_write_input(struct run *run, struct span bytes)
{
    streams_write_input(&run->streams, bytes);
}

void run_hold_output(struct run *run, bool held)
{
    streams_hold_output(&run->streams, held);
}

void run_cancel(struct run *run, int signal_number)
{
    if (!run->evidence.stop)
        run->evidence.cancel_signal = signal_number;
    stop(run, STOP_CANCELLED);
}
