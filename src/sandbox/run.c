#include "base/path.h"
#include "gate/exposure.h"
#include "sandbox/conversation.h"
#include "sandbox/run_log.h"
#include "sandbox/run_state.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#define PREPARE_MS 60000

static void give_up(struct run *run, const struct error *failure)
{
    run->has_failed = true;
    run->failure = *failure;
    run_finish_soon(run);
}

static void upload_next(struct run *run);

static void on_uploaded(struct channel *channel, int errnum)
{
    struct run *run = channel->owner;
    run->upload = NULL;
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
    scoped_string disks = spec_describe_disks(&run->options.spec);
    if (errnum == ENOSPC)
        error_append(&err, " (%s)", disks);
    if (errnum == ENOSPC && run->session->is_lasting)
        error_append(&err, "; to make room, use Python or give exec a list, which need no file");
    give_up(run, &err);
}

static void upload_next(struct run *run)
{
    static const struct channel_ops ops = {.closed = on_uploaded};
    if (run->uploaded == run->job.upload_count) {
        run->sandbox->lacks_certificates = false;
        turn_start(run);
        return;
    }
    struct upload *upload = &run->job.uploads[run->uploaded];
    run->upload =
        channel_open(&run->sandbox->mux, CHANNEL_UPLOAD, span_of(upload->path), &ops, run);
    channel_send(run->upload, buffer_span(&upload->content));
    channel_end(run->upload);
    if (buffer_data(&upload->content) != job_code(&run->job).data) /* which reviewers are shown */
        buffer_free(&upload->content);
}

static void on_gate_opened(void *owner, const struct error *failure)
{
    struct run *run = owner;
    if (failure)
        give_up(run, failure);
    else if (gate_findings(run->gate)->is_over_budget)
        turn_stop(run, STOP_NOT_ADMITTED);
    else
        upload_next(run);
}

static void on_waiting(void *owner, bool is_waiting)
{
    struct run *run = owner;
    clock_pause(&run->clock, is_waiting);
}

static void stop_as_unhealthy(void *owner)
{
    struct run *run = owner;
    run->evidence.stop = STOP_NONE;
    turn_stop(run, STOP_UNHEALTHY);
}

/* The reason stands from now, though the gate must not be called back into. */
static void on_unhealthy(void *owner)
{
    struct run *run = owner;
    run->evidence.stop = STOP_UNHEALTHY;
    timer_set(run->deadline, 0, stop_as_unhealthy);
}

static void on_lost(void *owner, const char *reason)
{
    struct run *run = owner;
    struct error err;
    error_set(&err, ERROR_SANDBOX, 0, "the sandbox was lost before the program started: %s",
              reason);
    strings_add(&run->evidence.notes, string_format("The sandbox was lost: %s.", reason));
    run->spoils_sandbox = true;
    if (run->phase < RUNNING)
        give_up(run, &err);
    else
        run_finish_soon(run);
}

/* A guest that is only slow keeps its sandbox. One that is silent would hold up each later run. */
static void on_preparing_overdue(void *owner)
{
    struct run *run = owner;
    scoped_string reason =
        string_format("it did not take the run's files within %d s", PREPARE_MS / 1000);
    if (run->upload && uv_now(run->sandbox->loop) - run->sandbox->heard_ms > PREPARE_MS / 2) {
        sandbox_lose(run->sandbox, reason);
        return;
    }
    if (run->upload)
        strings_add(&run->evidence.notes, string_format("The sandbox was too slow: %s.", reason));
    turn_stop(run, STOP_TIMEOUT);
}

static void begin(void *owner, struct sandbox *sandbox, const struct error *failure)
{
    struct run *run = owner;
    struct error err;
    if (run->phase != QUEUED)
        return;
    if (failure ||
        job_command(&run->job, &run->options, sandbox->instance, &run->command, &err) < 0) {
        give_up(run, failure ? failure : &err);
        return;
    }
    run->sandbox = sandbox;
    if (sandbox->lacks_certificates)
        job_add_upload(&run->job, GUEST_CERTIFICATES, egress_certificates(sandbox->egress));
    run->phase = PREPARING;
    timer_set(run->deadline, PREPARE_MS, on_preparing_overdue);
    conversation_begin_turn(run->session, &run->job);
    gate_open(run->gate, sandbox->instance->layers);
}

static void stop_as_cancelled(struct run *run, int signal_number)
{
    if (!run->evidence.stop)
        run->evidence.cancel_signal = signal_number;
    turn_stop(run, STOP_CANCELLED);
}

static void cancel(void *owner)
{
    stop_as_cancelled(owner, SIGINT);
}

/* Before its program starts, a request can come only from what an earlier run left behind. */
static int on_request(void *owner, struct channel *channel, struct error *err)
{
    struct run *run = owner;
    if (run->phase >= RUNNING)
        return bridge_accept(run->bridge, channel, err);
    channel_close(channel, EPERM);
    return 0;
}

static void on_report(void *owner, enum report_kind kind, json_t *body, const char *problem)
{
    struct run *run = owner;
    if (kind == REPORT_ERROR)
        sandbox_measure(run->sandbox); /* the runner waits, so what it ran into is still there */
    reports_add(&run->evidence.reports, kind, body, problem);
    if (kind == REPORT_ANSWER)
        turn_stop(run, STOP_ANSWERED);
}

static struct gate *make_gate(struct run *run)
{
    static const struct gate_client client = {on_gate_opened, on_waiting, on_unhealthy, run_report,
                                              run_finish_now};
    struct job *job = &run->job;
    struct subject subject = {
        .run = run->evidence.id.text,
        .language = job->language ? job->language->names[0] : NULL,
        .code = job_code(job),
        .argv = &job->argv,
        .labels = run->options.labels,
    };
    return gate_new(&run->session->engine->reader, &job->gate, &job->journal, subject, &client,
                    run);
}

/* What one program could write there, every later sandbox would import. */
static int check_packages(const char *folder, const struct sandbox_spec *spec, struct error *err)
{
    scoped_string real = realpath(folder, NULL);
    for (size_t i = 0; real && i < spec->mount_count; i++) {
        scoped_string shared =
            spec->mounts[i].writable ? realpath(spec->mounts[i].host, NULL) : NULL;
        if (shared && path_within(shared, real))
            return fail_config(err, 0, "the writable mount of %s is within the packages_dir %s",
                               shared, folder);
    }
    return exposure_check_file("the packages_dir", folder, spec, err);
}

int run_check_options(const struct options *options, struct error *err)
{
    const struct sandbox_spec *spec = &options->spec;
    if (options_check(options, err) < 0 ||
        (options->packages_path && check_packages(options->packages_path, spec, err) < 0) ||
        exposure_check_file("the log_file", options->log_path, spec, err) < 0)
        return -1;
    return options->log_path ? run_log_check(options->log_path, err) : 0;
}

struct run *run_in(struct session *session, const json_t *own_options, struct job *job,
                   const struct run_client *client, void *owner, struct error *err)
{
    static const struct task_ops ops = {begin, cancel, on_request, turn_exited, on_lost};
    struct options options;
    if (exposure_check(&job->gate, &session->options.spec, err) < 0 ||
        run_check_options(&session->options, err) < 0 ||
        options_for_run(&options, &session->options, own_options, err) < 0)
        return NULL;
    struct run *run = memory_new(sizeof *run);
    run->client = client;
    run->owner = owner;
    run->task = (struct task){.ops = &ops, .owner = run};
    run->session = session;
    run->options = options;
    run->job = *job;
    *job = (struct job){0};
    run->job.turn = session->is_lasting ? ++session->turns : 0;
    run->job.discards_output &= !options.log_path;
    /* A lasting runner is sent its code, so that a full disk cannot lock its user out. */
    run->uploaded = session->is_lasting && job_uses_runner(&run->job);
    evidence_init(&run->evidence, &options, job_source_name(&run->job));
    run->evidence.probed_call = run->job.language ? run->job.language->probed_call : NULL;
    run->gate = make_gate(run);
    run->bridge = bridge_new(run->gate, &run->job.gate, &session->engine->reader, on_report, run);
    run->streams = (struct streams){.evidence = &run->evidence, .owner = run};
    run->deadline = timer_new(&session->engine->loop, run);
    session_submit(session, LANE_RUNS, &run->task);
    return run;
}

struct run *run_once(struct engine *engine, struct options *options, struct job *job,
                     const struct run_client *client, void *owner, struct error *err)
{
    struct session *session = session_new(engine, options, false);
    if (job_uses_runner(job))
        session->purpose = FOR_PYTHON;
    struct run *run = run_in(session, NULL, job, client, owner, err);
    if (!run)
        session_close(session, NULL, NULL);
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
    run->is_withdrawn = true;
    stop_as_cancelled(run, signal_number);
}
