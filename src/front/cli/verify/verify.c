/* `cloche verify`. */
#include "front/cli/verify/verify.h"

#include "base/id.h"
#include "front/cli/commands.h"
#include "front/cli/print.h"

#include <stdlib.h>
#include <string.h>

#define PROBE_TIMEOUT_MS 120000

static const struct {
    const char *name;
    check_function *run;
} checks[] = {
    {"host files", check_files},    {"writing", check_writing},
    {"variables", check_variables}, {"host loopback", check_loopback},
    {"system calls", check_calls},  {"privileges", check_privileges},
    {"memory_limit", check_memory}, {"pids_limit", check_processes},
    {"cpu_limit", check_cpu},       {"disk_limit", check_disk},
    {"timeout", check_time},        {"output_limit", check_output},
};

int check_try(struct check *check, const char *probe, const struct strings *arguments,
              const char *or_status)
{
    /* One limit must not cut short the check of another, nor hide what a probe has found. */
    check->options.cpu_timeout_ms = 0;
    if (strcmp(probe, "sleep") != 0)
        check->options.timeout_ms = PROBE_TIMEOUT_MS;
    if (strcmp(probe, "print") != 0)
        check->options.output_bytes = MIB;
    if (!(check->result = probe_run(&check->options, probe, arguments, check->err)))
        return -1;
    const char *status = probe_text(check->result, "status");
    if (strcmp(status, "ok") != 0 && !(or_status && strcmp(status, or_status) == 0))
        return fail(check->err, 0, "its probe ended with the status %s", status);
    return 0;
}

static void check_free(struct check *check)
{
    options_free(&check->options);
    json_decref(check->result);
    free(check->finding);
}

static int run_check(const struct arguments *arguments, size_t index, json_t *report,
                     struct error *err)
{
    scoped(check_free) struct check check = {.err = err};
    if (probe_options(arguments, &check.options, err) < 0)
        return -1;
    int held = checks[index].run(&check);
    if (held < 0)
        return index ? fail_within(err, "cannot try %s", checks[index].name) : -1;
    json_t *row = json_pack("{ss sb so}", "name", checks[index].name, "ok", held, "finding",
                            value_from_text(span_of(check.finding)));
    json_array_append_new(json_object_get(report, "checks"), row);
    if (index == 0) {
        json_object_set(report, "layers", json_object_get(check.result, "layers"));
        json_object_set(report, "notes", json_object_get(check.result, "notes"));
    }
    if (!own_flag_is_set(arguments, "json"))
        print_format("%-14s %-7s %s", checks[index].name, held ? "holds" : "FAILED", check.finding);
    return held;
}

static void print_summary(const json_t *report, size_t failures)
{
    const char *backend = probe_text(json_object_get(report, "layers"), "backend");
    if (failures)
        print_format("\n%zu of %zu did not hold on the %s back end.", failures, COUNT(checks),
                     backend);
    else
        print_format("\nAll %zu hold on the %s back end.", COUNT(checks), backend);
    size_t i;
    const json_t *note;
    json_array_foreach (json_object_get(report, "notes"), i, note)
        print_format("%s", json_string_value(note));
}

static int verify(const struct arguments *arguments, struct error *err)
{
    setenv(CANARY_VARIABLE, id_new("canary").text, 0);
    scoped_json report = json_pack("{sb s[]}", "ok", false, "checks");
    size_t failures = 0;
    for (size_t i = 0; i < COUNT(checks); i++) {
        int held = run_check(arguments, i, report, err);
        if (held < 0)
            return -1;
        failures += !held;
    }
    json_object_set_new(report, "ok", json_boolean(!failures));
    if (own_flag_is_set(arguments, "json"))
        print_json(report);
    else
        print_summary(report, failures);
    return failures > 0;
}

static const struct option flags[] = {PROBE_FLAGS, {0}};

const struct command command_verify = {
    .name = "verify",
    .summary = "try each boundary from inside a real sandbox",
    .usage = "Usage: cloche verify [options]\n\n"
             "Tries each boundary from inside a real sandbox that has these options, and prints "
             "what held.\n"
             "It aims only at canaries of its own, and each hog has a bound. It exits with 0 if "
             "all held,\n"
             "1 if one did not, and 125 if one could not be tried.\n",
    .sets = {PROBE_FLAG_SETS(flags)},
    .run = verify,
};
