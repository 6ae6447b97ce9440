#include "front/cli/trial.h"

#include "backend/kit.h"
#include "base/text.h"
#include "front/config.h"
#include "front/signals.h"
#include "sandbox/run.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct trial {
    struct run *run;
    struct signals *signals;
    json_t *result;
    struct error *err;
};

int trial_parse(char **argv, const char *usage, const struct option *own,
                struct arguments *arguments, struct error *err)
{
    const struct flag_set sets[] = {
        [TRIAL_OWN] = {"Options", own}, [TRIAL_SANDBOX] = {"Sandbox options", option_table}, {0}};
    if (flags_parse(argv, sets, false, arguments, err) < 0)
        return -1;
    if (arguments->operands.count)
        return fail_config(err, 0, "unexpected argument '%.100s'", arguments->operands.items[0]);
    if (arguments->wants_help) {
        fputs(usage, stdout);
        flags_print_help(stdout, sets);
    }
    return arguments->wants_help;
}

int trial_options(const struct arguments *arguments, struct options *options, struct error *err)
{
    scoped_string path = value_to_name(json_object_get(arguments->values[TRIAL_OWN], "config"));
    scoped_string cwd = getcwd(NULL, 0);
    scoped(gate_settings_free) struct gate_settings unused;
    gate_settings_init(&unused);
    options_init(options);
    if (!cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if (path && strcmp(path, "-") == 0)
        return fail_config(err, 0, "the config is read for each sandbox, so it must be a file");
    if ((path && config_apply(path, options, &unused, err) < 0) ||
        options_apply(options, arguments->values[TRIAL_SANDBOX], cwd, err) < 0)
        return -1;
    /* A probe is no program of the user's. */
    string_replace(&options->log_path, NULL);
    options->spec.runs_probe = true;
    return options_check(options, err);
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct trial *trial = owner;
    signals_free(trial->signals);
    if (failure) {
        *trial->err = *failure;
    } else if (strcmp(result->status, "cancelled") == 0) {
        error_set(trial->err, ERROR_CONFIG, 0, "interrupted");
    } else {
        trial->result = json_deep_copy(result->fields);
        json_object_set_new(trial->result, "stdout", value_from_text(result->output[0]));
    }
}

static void on_signal(void *owner, int signal_number)
{
    run_cancel(((struct trial *)owner)->run, signal_number);
}

json_t *trial_run(struct options *options, const char *probe, const struct strings *arguments,
                  struct error *err)
{
    static const struct run_client client = {.finished = on_finished};
    struct trial trial = {.err = err};
    struct engine engine;
    if (engine_init(&engine, err) < 0)
        return NULL;
    scoped(job_free) struct job job;
    job_init(&job);
    const char *command[] = {KIT_GUEST, "--probe", probe};
    for (size_t i = 0; i < COUNT(command); i++)
        strings_add(&job.argv, string_copy(command[i]));
    for (size_t i = 0; arguments && i < arguments->count; i++)
        strings_add(&job.argv, string_copy(arguments->items[i]));
    trial.signals = signals_new(&engine.loop, on_signal, &trial);
    trial.run = run_once(&engine, options, &job, &client, &trial, err);
    if (!trial.run)
        signals_free(trial.signals);
    engine_run(&engine);
    return trial.result;
}

const char *trial_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

void trial_print(const char *format, ...)
{
    scoped_string line = NULL;
    va_list values;
    va_start(values, format);
    if (vasprintf(&line, format, values) < 0)
        abort();
    va_end(values);
    scoped_buffer inert = {0};
    text_add_inert(&inert, span_of(line));
    puts(buffer_data(&inert));
    fflush(stdout);
}

void trial_print_json(const json_t *value)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    trial_print("%s", buffer_data(&text));
}
