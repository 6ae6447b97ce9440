#include "base/fd.h"
#include "sandbox/run/state.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define TOOLS_GRACE_MS 3000

static void run_free(struct run *run)
{
    gate_free(run->gate);
    guest_requests_free(run->guest_requests);
    timer_free(run->deadline);
    json_decref(run->result.fields);
    json_decref(run->options.labels);
    run_facts_free(&run->facts);
    buffer_free(&run->command);
    run_spec_free(&run->spec);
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

static void on_logged(struct run *run, const struct error *failure)
{
    struct sandbox *sandbox = run->sandbox;
    note_unrecorded(run, failure);
    scoped_buffer journal = {0};
    journal_save(&run->spec.journal, &journal);
    scoped_json summary = gate_summarise(run->gate);
    run->result.summary = summary;
    run->result.journal = buffer_span(&journal);
    if (run->guest)
        conversation_end_turn(run);
    run->client->finished(run->owner, run->has_failed ? NULL : &run->result,
                          run->has_failed ? &run->failure : NULL);
    sandbox_done(sandbox, &run->task);
    run_free(run);
    if (!sandbox->is_persistent)
        sandbox_close(sandbox, NULL, NULL);
}

void run_report(void *owner, const struct error *failure)
{
    struct run *run = owner;
    note_unrecorded(run, failure);
    if (run->options.log_path && !run->has_failed)
        run_log_add(run, on_logged);
    else
        on_logged(run, NULL);
}

/* A note on what an open sandbox has lost in this run, or NULL. */
static const char *describe_loss(const struct run *run)
{
    const struct run_facts *facts = &run->facts;
    if (run->guest_is_unusable)
        return "The variables and the sandbox's own files are gone; the next run starts afresh.";
    if (!run_spec_uses_runner(&run->spec) || !run->started_ns)
        return NULL;
    if (!facts->runner_is_alive)
        return "The interpreter had to end, so the variables are gone; the files remain.";
    if (facts->runner_is_new && run->sandbox->has_variables)
        return "The interpreter had ended before this run, so the earlier variables are gone; "
               "the files remain.";
    return NULL;
}

/* Whoever cancels a run may never read its result, so the next must tell of a loss too. */
static void pass_on_loss(struct run *run, const char *loss)
{
    struct strings *notes = &run->sandbox->notes;
    if (!run->was_cancelled_by_client && run->started_ns)
        strings_free(notes);
    else if (run->was_cancelled_by_client && loss && !notes->count)
        strings_add(notes, string_format("An earlier run was cancelled. %s", loss));
}

static void on_requests_settled(struct run *run)
{
    gate_finish(run->gate, run->result.status, run->result.exit_code);
}

static void make_result(struct run *run)
{
    struct guest *guest = run->guest;
    const char *loss = run->sandbox->is_persistent ? describe_loss(run) : NULL;
    bool had_state = run->sandbox->has_variables || run->guest_is_unusable;
    if (run_spec_uses_runner(&run->spec) && run->started_ns)
        run->sandbox->has_variables = run->facts.runner_is_alive && !run->guest_is_unusable;
    /* A failure has no notes, so the next result must tell of the loss. */
    if ((run->guest_is_unusable && !run->has_failed) || !run->sandbox->is_persistent)
        sandbox_discard(run->sandbox);
    if (run->has_failed) {
        gate_finish(run->gate, "not_run", -1);
        return;
    }
    if (run->started_ns && guest->egress)
        run->facts.network_refusals = egress_end_run(guest->egress, &run->facts.notes);
    pass_on_loss(run, had_state ? loss : NULL);
    fd_take_shortage();
    if (run->started_ns)
        guest_measure(guest);
    if (fd_take_shortage())
        strings_add(&run->facts.notes,
                    string_copy("Too many open files on the host: the run could not be measured, "
                                "so its usage, and any kill for memory, may be missing."));
    run->result = result_build(&run->facts, &run->options, run->started_ns ? guest->instance : NULL,
                               gate_findings(run->gate));
    json_object_set_new(run->result.fields, "layers",
                        guest ? json_copy(guest->instance->layers) : json_object());
    if (loss)
        add_last_note(run, loss);
    guest_requests_settle(run->guest_requests, on_requests_settled);
}

static void on_folders_checked(void *owner)
{
    folders_take_findings(owner);
    make_result(owner);
}

static void finish(void *owner)
{
    struct run *run = owner;
    gate_close(run->gate);
    if (run->upload)
        channel_close(run->upload, ECANCELED);
    if (!run->guest || !run->guest->folders) {
        make_result(run);
        return;
    }
    if (run->guest_is_unusable && !run->has_failed) /* its processes may still be writing */
        sandbox_discard(run->sandbox);
    folder_watch_end_run(run->guest->folders, on_folders_checked, run);
}

void run_finish_now(void *owner)
{
    timer_defer(((struct run *)owner)->deadline, finish);
}

/* A program may crash while other calls are in flight. Waiting for their outcomes means that a
 * repair need not ask a person about each of them. */
static uint64_t grace_ms(const struct run *run)
{
    uint64_t used_ms = MIN(run->limits.elapsed_us / 1000, run->options.timeout_ms);
    return MIN(TOOLS_GRACE_MS, run->options.timeout_ms - used_ms);
}

void run_finish_soon(void *owner)
{
    struct run *run = owner;
    if (run->phase == FINISHING)
        return;
    run_end_program(run);
    run->phase = FINISHING;
    timer_set(run->deadline, gate_await_tools(run->gate) ? grace_ms(run) : 0, finish);
}
