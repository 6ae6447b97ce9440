#include "sandbox/result.h"

#include "base/units.h"
#include "wire/protocol.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_TIMEOUT 124
#define EXIT_NOT_RUN 126
#define EXIT_SIGNAL(number) (128 + (number))
#define REFUSALS_NAMED_MAX 12

struct case_file {
    struct evidence *evidence;
    const struct options *options;
    const struct instance *instance;
    const struct gate_findings *findings;
    bool failed;
};

#define note(file, ...) strings_add(&(file)->evidence->notes, string_format(__VA_ARGS__))

static int exit_code_of(const struct evidence *evidence)
{
    switch (evidence->stop) {
    case STOP_ANSWERED:
        return 0;
    case STOP_TIMEOUT:
    case STOP_CPU_TIMEOUT:
        return EXIT_TIMEOUT;
    case STOP_CANCELLED:
        return EXIT_SIGNAL(evidence->cancel_signal);
    case STOP_UNHEALTHY:
        return EXIT_SIGNAL(SIGKILL);
    case STOP_NOT_ADMITTED:
        return EXIT_NOT_RUN;
    default:
        return evidence->exit_code < 0 ? EXIT_SIGNAL(SIGKILL) : evidence->exit_code;
    }
}

/* A program can exit with any code, so only what the host saw makes a status other than these two.
 */
static const char *status_of(const struct case_file *file)
{
    enum stop_reason stop = file->evidence->stop;
    if (stop == STOP_CANCELLED)
        return "cancelled";
    if (stop == STOP_UNHEALTHY)
        return "unhealthy";
    if (file->findings->is_over_budget)
        return "budget";
    if (stop == STOP_TIMEOUT || stop == STOP_CPU_TIMEOUT)
        return "timeout";
    if (!file->failed)
        return "ok";
    return file->instance->usage.memory_kills ? "memory" : "error";
}

/* Python's faulthandler lists the innermost frame first. */
static unsigned long stuck_line(const struct evidence *evidence)
{
    const char *marker = "\"" GUEST_HOME "/main.py\", line ";
    const char *found = strstr(buffer_data(&evidence->stack), marker);
    return found ? strtoul(found + strlen(marker), NULL, 10) : 0;
}

static void note_timeout(const struct case_file *file)
{
    enum stop_reason stop = file->evidence->stop;
    if (stop != STOP_TIMEOUT && stop != STOP_CPU_TIMEOUT)
        return;
    bool by_cpu = stop == STOP_CPU_TIMEOUT;
    uint64_t limit_ms = by_cpu ? file->options->cpu_timeout_ms : file->options->timeout_ms;
    unsigned long line = stuck_line(file->evidence);
    scoped_string where = line ? string_format(", at line %lu", line) : string_copy("");
    note(file, "The program was stopped by its %s of %g s%s.", by_cpu ? "cpu_timeout" : "timeout",
         (double)limit_ms / 1000, where);
}

/* A temporary file is often gone again before the host can see that it filled the disk. */
static bool says_disk_full(const json_t *error)
{
    const char *message = json_string_value(json_object_get(error, "message"));
    return message && strncmp(message, "[Errno 28]", strlen("[Errno 28]")) == 0;
}

static void note_limits(const struct case_file *file)
{
    const struct usage *usage = &file->instance->usage;
    const struct sandbox_spec *spec = &file->options->spec;
    bool main_died = file->failed && file->evidence->exit_code == EXIT_SIGNAL(SIGKILL);
    if (usage->memory_kills)
        note(file,
             "%s was killed for running out of memory: memory_limit is %s, and the peak was %s.",
             main_died ? "The program" : "A child process",
             units_format_bytes(spec->memory_bytes).text,
             units_format_bytes(usage->peak_memory_bytes).text);
    if (usage->hit_pids_limit)
        note(file, "The program reached its pids_limit of %" PRIu64 " processes and threads.",
             spec->pids);
    if (usage->hit_disk_limit || says_disk_full(file->evidence->error))
        note(file, "The disk was full: disk_limit is %s.",
             units_format_bytes(spec->disk_bytes).text);
}

/* Libraries probe for calls all the time, so a refusal is news only if the run failed. */
static void note_refused_calls(const struct case_file *file)
{
    const struct strings *names = &file->instance->refused_calls;
    if (!file->failed || !names->count)
        return;
    scoped_buffer list = {0};
    for (size_t i = 0; i < names->count && i < REFUSALS_NAMED_MAX; i++)
        buffer_add_format(&list, "%s%s", i ? ", " : "", names->items[i]);
    note(file, "The sandbox refused the system call%s %s%s.", names->count > 1 ? "s" : "",
         buffer_data(&list), names->count > REFUSALS_NAMED_MAX ? " and others" : "");
}

static uint64_t finish_output(const struct case_file *file)
{
    uint64_t total = 0;
    for (int i = 0; i < 2; i++) {
        struct capture *capture = &file->evidence->output[i];
        uint64_t dropped = capture_finish(capture);
        if (dropped)
            note(file,
                 "%" PRIu64 " bytes of %s were dropped after the first %zu: output_limit is %s.",
                 dropped, i ? "stderr" : "stdout", capture->cut_at,
                 units_format_bytes(capture->limit).text);
        total += dropped;
    }
    return total;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool is_beneath_workspace(const char *name)
{
    scoped_string enclosed = string_format("/%s/", name);
    return !strstr(enclosed, "//") && !strstr(enclosed, "/../");
}

static json_t *changed_files(const struct evidence *evidence)
{
    scoped_strings names = {0};
    struct span rest = buffer_span(&evidence->changes), name;
    while (names.count < CHANGES_MAX && span_split(&rest, '\0', &name)) {
        if (is_beneath_workspace(name.data))
            strings_add(&names, span_copy(name));
    }
    json_t *files = json_array();
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(files, value_from_name(span_of(names.items[i])));
    return files;
}

static void add_notes(json_t *list, const struct strings *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        json_array_append_new(list, value_from_text(span_of(notes->items[i])));
}

struct result result_build(struct evidence *evidence, const struct options *options,
                           const struct instance *instance, const struct gate_findings *findings)
{
    int exit_code = exit_code_of(evidence);
    struct case_file file = {evidence, options, instance, findings, exit_code != 0};
    note_timeout(&file);
    note_limits(&file);
    note_refused_calls(&file);
    if (evidence->value_problem)
        note(&file, "The value was dropped: %s.", evidence->value_problem);
    if (findings->ledger.overflowed)
        note(&file, "Tool calls after the first %d were refused.", LEDGER_CALLS_MAX);
    uint64_t dropped = finish_output(&file);
    json_t *notes = json_array();
    add_notes(notes, &findings->notes);
    add_notes(notes, &evidence->notes);
    add_notes(notes, &instance->notes);

    // clang-format off
    json_t *fields = json_pack("{ss ss si sI sO? sO? s[] so so so s{sI sI sI} so}",
        "id", evidence->id.text,
        "status", status_of(&file),
        "exit_code", exit_code,
        "dropped_bytes", (json_int_t)dropped,
        "value", evidence->value,
        "error", evidence->error,
        "displays",
        "files", changed_files(evidence),
        "calls", ledger_json(&findings->ledger),
        "notes", notes,
        "usage",
            "wall_ms", (json_int_t)evidence->wall_ms,
            "cpu_ms", (json_int_t)(instance->usage.cpu_us / 1000),
            "peak_memory_bytes", (json_int_t)instance->usage.peak_memory_bytes,
        "layers", json_deep_copy(instance->layers));
    // clang-format on
    return (struct result){
        .fields = fields,
        .output = {buffer_span(&evidence->output[0].kept), buffer_span(&evidence->output[1].kept)},
        .status = status_of(&file),
        .exit_code = exit_code,
        .has_answer = evidence->stop == STOP_ANSWERED,
    };
}

void evidence_init(struct evidence *evidence, const struct options *options)
{
    *evidence = (struct evidence){.id = stamp_id("run"), .exit_code = -1};
    evidence->output[0].limit = evidence->output[1].limit = options->output_bytes;
}

void evidence_free(struct evidence *evidence)
{
    free(evidence->value_problem);
    strings_free(&evidence->notes);
    capture_free(&evidence->output[0]);
    capture_free(&evidence->output[1]);
    json_decref(evidence->value);
    json_decref(evidence->error);
    buffer_free(&evidence->stack);
    buffer_free(&evidence->changes);
}
