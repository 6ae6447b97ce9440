#include "base/fd.h"
#include "base/path.h"
#include "gate/exposure.h"
#include "sandbox/run_log.h"
#include "sandbox/run_state.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#define PREPARE_MS 60000

static void run_free(struct run *run)
{
    gate_free(run->gate);
    bridge_free(run->bridge);
    timer_free(run->deadline);
    json_decref(run->result.fields);
    json_decref(run->options.labels);
    evidence_free(&run->evidence);
    buffer_free(&run->command);
    job_free(&run->job);
    free(run);
}

static void add_last_note(struct run *run, const char *note)
{
    json_array_append_new(json_object_get(run->result.fields, "notes"),
                          value_from_text(span_of(note)));
}

static void note_unrecorded(struct run *run, const struct error *failure)
{
    if (!failure || run->has_failed)
        return;
    scoped_string note = string_format("This run is not fully recorded: %s.", failure->message);
    add_last_note(run, note);
}

static void on_logged(void *owner, const struct error *failure)
{
    struct run *run = owner;
    struct session *session = run->session;
    note_unrecorded(run, failure);
    scoped_buffer journal = {0};
    journal_save(&run->job.journal, run->evidence.id.text, &journal);
    run->result.journal = buffer_span(&journal);
    run->client->finished(run->owner, run->has_failed ? NULL : &run->result,
                          run->has_failed ? &run->failure : NULL);
    session_done(session, &run->task);
    run_free(run);
    if (!session->is_lasting)
        session_close(session, NULL, NULL);
}

static json_t *log_fields(const struct run *run)
{
    static const char *const kept[] = {"status", "exit_code", "dropped_bytes",
                                       "files",  "notes",     "usage"};
    const struct result *result = &run->result;
    json_t *fields = gate_describe_run(run->gate);
    for (size_t i = 0; i < COUNT(kept); i++)
        json_object_set(fields, kept[i], json_object_get(result->fields, kept[i]));
    json_object_set_new(fields, "stdout", gate_redact(run->gate, result->output[0]));
    json_object_set_new(fields, "stderr", gate_redact(run->gate, result->output[1]));
    return fields;
}

static void on_gate_finished(void *owner, const struct error *failure)
{
    struct run *run = owner;
    note_unrecorded(run, failure);
    if (run->options.log_path && !run->has_failed)
        run_log_add(&run->session->engine->loop, run->options.log_path, log_fields(run), on_logged,
                    run);
    else
        on_logged(run, NULL);
}

/* What has not lasted in an open sandbox, or NULL. */
static const char *describe_loss(const struct run *run)
{
    const struct evidence *evidence = &run->evidence;
    if (run->spoils_sandbox)
        return "The variables and the sandbox's own files are gone; the next run starts afresh.";
    if (!job_uses_runner(&run->job) || !run->started_ns)
        return NULL;
    if (!evidence->runner_lives)
        return "The interpreter had to end, so the variables are gone; the files remain.";
    if (evidence->runner_is_new && run->session->has_variables)
        return "The interpreter had ended before this run, so the earlier variables are gone; "
               "the files remain.";
    return NULL;
}

/* Whoever cancels a run may never read its result, so the next must tell of a loss too. */
static void pass_on_loss(struct run *run, const char *loss)
{
    struct strings *notes = &run->session->notes;
    if (!run->is_withdrawn && run->started_ns)
        strings_free(notes);
    else if (run->is_withdrawn && loss && !notes->count)
        strings_add(notes, string_format("An earlier run was cancelled. %s", loss));
}

static void on_bridge_settled(void *owner)
{
    struct run *run = owner;
    gate_finish(run->gate, run->result.status, run->result.exit_code);
}

static void finish(void *owner)
{
    struct run *run = owner;
    struct sandbox *sandbox = run->sandbox;
    if (run->upload)
        channel_close(run->upload, ECANCELED);
    const char *loss = run->session->is_lasting ? describe_loss(run) : NULL;
    bool had_state = run->session->has_variables || run->spoils_sandbox;
    if (job_uses_runner(&run->job) && run->started_ns)
        run->session->has_variables = run->evidence.runner_lives && !run->spoils_sandbox;
    /* A failure has no notes, so the next result must tell of the loss. */
    if ((run->spoils_sandbox && !run->has_failed) || !run->session->is_lasting)
        session_discard(run->session);
    if (run->has_failed) {
        gate_finish(run->gate, "not_run", -1);
        return;
    }
    if (run->started_ns && sandbox->egress)
        run->evidence.network_refusals = egress_end_run(sandbox->egress, &run->evidence.notes);
    pass_on_loss(run, had_state ? loss : NULL);
    fd_take_shortage();
    if (run->started_ns)
        sandbox_measure(sandbox);
    if (fd_take_shortage())
        strings_add(&run->evidence.notes,
                    string_copy("Too many open files on the host: the run could not be measured, "
                                "so its usage, and any kill for memory, may be missing."));
    run->result =
        result_build(&run->evidence, &run->options, run->started_ns ? sandbox->instance : NULL,
                     gate_findings(run->gate));
    json_object_set_new(run->result.fields, "layers",
                        sandbox ? json_copy(sandbox->instance->layers) : json_object());
    if (loss)
        add_last_note(run, loss);
    bridge_settle(run->bridge, on_bridge_settled);
}

void run_finish_soon(void *owner)
{
    struct run *run = owner;
    if (run->phase == FINISHING)
        return;
    turn_close(run);
    run->phase = FINISHING;
    timer_set(run->deadline, 0, finish);
}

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
    static const struct gate_client client = {on_gate_opened, on_waiting, on_unhealthy,
                                              on_gate_finished};
    struct job *job = &run->job;
    struct subject subject = {
        .run = run->evidence.id.text,
        .language = job->language ? job->language->names[0] : NULL,
        .code = job_code(job),
        .argv = &job->argv,
        .labels = run->options.labels,
    };
    return gate_new(&run->session->engine->loop, &job->gate, &job->journal, subject, &client, run);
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
