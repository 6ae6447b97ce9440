/* run_code and run_shell. */
#include "base/text.h"
#include "front/mcp/catalog.h"
#include "front/mcp/questions.h"
#include "front/mcp/report.h"
#include "gate/replay/summary.h"
#include "sandbox/run/run.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define NEWS_BYTES 200
#define TAKEN_AS_RESUMED \
    "This same call was sent before, and its answer may have been lost. So this run resumed that " \
    "one, and repeated none of its effects. To repeat them on purpose, send it once more."
#define GIVE_ID "To finish this run's job without repeating its effects, give its id as resume."
#define RESUME \
    "\"resume\": {\"type\": \"string\", \"description\": \"The id of a run that failed part way. " \
    "Tool calls that it completed return their results, and do not take effect again.\"}"

struct program {
    struct errand *errand;
    struct run *run;
    struct record *record;
    const char *note;
};

static void on_output(void *owner, int stream, struct span bytes)
{
    struct program *program = owner;
    struct span line = {0}, next;
    while (span_split(&bytes, '\n', &next))
        line = next.length ? next : line;
    line = span_take(bytes.length ? &bytes : &line, NEWS_BYTES);
    line.length = text_whole_length(line);
    if (line.length)
        string_replace(&program->errand->news, span_copy(line));
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct program *program = owner;
    struct errand *errand = program->errand;
    struct record *record = program->record;
    const struct mcp_service *service = errand->service;
    if (service->overseer)
        service->overseer->finished(service->setup->owner, program->run, result, failure);
    const struct sandbox *sandbox = errand->desk->sandbox;
    if (result && summary_effects(result->summary))
        history_absorb(&errand->service->history, record, sandbox);
    record->unfinished_in = sandbox->has_unfinished_effects ? sandbox : NULL;
    history_update(&errand->service->history, record, errand->digest, result);
    if (service->keeps_no_sandbox && sandbox->has_unfinished_effects && !program->note)
        program->note = GIVE_ID;
    if (result) {
        errand->run = record->last_id;
        errand_finish(errand, report_content(result, program->note),
                      strcmp(result->status, "ok") != 0);
    } else {
        errand_fail(errand, failure);
    }
    free(program);
}

/* Leaves `record` NULL for a first attempt. */
static int find_earlier_attempt(struct program *program, struct error *err)
{
    const struct errand *errand = program->errand;
    const struct history *history = &errand->service->history;
    const char *id = errand_text(errand, "resume");
    program->record = id[0] ? history_find(history, id)
                            : history_find_unheard(history, errand->digest, errand->is_repeat);
    program->note = program->record && !id[0] ? TAKEN_AS_RESUMED : NULL;
    if (id[0] && !program->record)
        return fail_config(err, 0, "nothing was run: no run is remembered by the id '%.100s'", id);
    if (program->record && program->record->is_in_use)
        return fail_config(err, 0, "nothing was run: another call is resuming that run right now");
    return 0;
}

static int prepare_job(struct program *program, struct run_spec *spec, struct error *err)
{
    struct errand *errand = program->errand;
    struct gate_settings *gate = &spec->gate;
    if (service_read_gate(errand->service, gate, err) < 0 || find_earlier_attempt(program, err) < 0)
        return -1;
    if (!gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "mcp-client", &question_provider,
                                   errand);
    spec->conversation = program->record ? CONVERSATION_RESUMES : CONVERSATION_FOLLOWS;
    if (program->record &&
        journal_load(&spec->journal, buffer_span(&program->record->journal), err) < 0)
        return -1;
    const struct mcp_overseer *overseer = errand->service->overseer;
    if (overseer && overseer->add_effects)
        overseer->add_effects(errand->service->setup->owner, &spec->journal);
    return gate_settings_finish(gate, err);
}

static int start(struct errand *errand, const char *language_name, const char *key,
                 struct error *err)
{
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    const struct language *language = language_find(language_name, err);
    if (!language)
        return -1;
    scoped_buffer code = {0};
    scoped(run_spec_free) struct run_spec spec;
    run_spec_init(&spec);
    value_add_text(json_object_get(errand->args, key), &code);
    run_spec_set_code(&spec, language, buffer_span(&code));
    struct program *program = errand->work = memory_new(sizeof *program);
    *program = (struct program){.errand = errand};
    if (prepare_job(program, &spec, err) == 0)
        program->run = run_in(errand->desk->sandbox, NULL, &spec, &client, program, err);
    if (!program->run) {
        free(program);
        return -1;
    }
    if (!program->record)
        program->record = history_add(&errand->service->history);
    program->record->is_in_use = true;
    const struct mcp_service *service = errand->service;
    if (service->overseer)
        service->overseer->started(service->setup->owner, program->run);
    return 0;
}

static int run_code(struct errand *errand, struct error *err)
{
    const char *language = errand_text(errand, "language");
    return start(errand, language[0] ? language : "python", "code", err);
}

static int run_shell(struct errand *errand, struct error *err)
{
    return start(errand, "bash", "command", err);
}

static void cancel(struct errand *errand)
{
    run_cancel(((struct program *)errand->work)->run, SIGINT);
}

const struct offer run_code_offer = {
    .name = "run_code",
    .description =
        "Runs a program in a sandbox, in /workspace. Python's variables, the files and background "
        "processes last from call to call. Returns the output, the last expression's value, and "
        "matplotlib figures as images. The middle of long output is left out, so print only what "
        "you need.",
    .parameters = "\"code\": {\"type\": \"string\"}, \"language\": {\"type\": \"string\", "
                  "\"description\": \"python (the default), bash, sh, javascript or c\"}, " RESUME,
    .required = "\"code\"",
    .in_sandbox = true,
    .takes_turns = true,
    .needs_tools = true,
    .begin = run_code,
    .cancel = cancel,
};

const struct offer run_shell_offer = {
    .name = "run_shell",
    .description = "Runs a bash command in the sandbox. Each starts in /workspace.",
    .parameters = "\"command\": {\"type\": \"string\"}, " RESUME,
    .required = "\"command\"",
    .in_sandbox = true,
    .takes_turns = true,
    .needs_tools = true,
    .begin = run_shell,
    .cancel = cancel,
};
