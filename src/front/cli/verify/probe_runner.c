#include "front/cli/verify/probe_runner.h"

#include "front/config.h"
#include "jail/assets.h"
#include "loop/signals.h"
#include "loop/timer.h"
#include "sandbox/run/run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_NOT_FORKED 99
/* The probe takes the fork's place, with all of its confinement. */
#define FROM_FORK \
    "import os, sys\n" \
    "sys.modules['_cloche_entry'].__file__.endswith('template.py') or os._exit(99)\n" \
    "os.execv(sys.argv[1], sys.argv[1:])"

struct trial {
    struct engine engine;
    struct options *options;
    struct run_spec spec;
    struct run *run;
    struct signals *signals;
    struct timer *timer;
    json_t *result;
    struct error *err;
};

int trial_parse(const char *command, const char *usage, char **argv, const struct option *own,
                struct arguments *arguments, struct error *err)
{
    const struct flag_set sets[] = {
        [TRIAL_OWN] = {"Options", own}, [TRIAL_SANDBOX] = {"Sandbox options", option_table}, {0}};
    return flags_read_alone(command, usage, argv, sets, arguments, err);
}

int trial_options(const struct arguments *arguments, struct options *options, struct error *err)
{
    scoped_string path = value_to_name(json_object_get(arguments->values[TRIAL_OWN], "config"));
    scoped_string cwd = getcwd(NULL, 0);
    scoped(config_free) struct config config = {0};
    options_init(options);
    if (!cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if (path && strcmp(path, "-") == 0)
        return fail_config(err, 0, "the config is read for each sandbox, so it must be a file");
    if ((path && config_read(&config, path, err) < 0) ||
        config_apply_options(&config, options, err) < 0 ||
        options_apply(options, arguments->values[TRIAL_SANDBOX], cwd, err) < 0)
        return -1;
    /* A probe is no program of the user's. */
    string_replace(&options->log_path, NULL);
    options->spec.runs_probe = true;
    options->probes_fork = json_object_get(arguments->values[TRIAL_OWN], "forked");
    return options_check(options, err);
}

static void conclude(struct trial *trial, const struct error *failure)
{
    if (failure)
        *trial->err = *failure;
    signals_free(trial->signals);
    pool_manager_close(&trial->engine);
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    static const struct error interrupted = {ERROR_CONFIG, "interrupted"};
    static const struct error not_forked = {ERROR_CONFIG,
                                            "--forked: these options get no template"};
    struct trial *trial = owner;
    if (result && strcmp(result->status, "cancelled") == 0)
        failure = &interrupted;
    else if (result && result->exit_code == EXIT_NOT_FORKED)
        failure = &not_forked;
    if (result && !failure) {
        trial->result = json_deep_copy(result->fields);
        json_object_set_new(trial->result, "stdout", value_from_text(result->output[0]));
    }
    conclude(trial, failure);
}

static void on_signal(void *owner, int signal_number)
{
    struct trial *trial = owner;
    if (trial->run)
        run_cancel(trial->run, signal_number);
}

static void start(void *owner)
{
    static const struct run_client client = {.finished = on_finished};
    struct trial *trial = owner;
    timer_free(trial->timer);
    trial->run = run_once(&trial->engine, trial->options, &trial->spec, &client, trial, trial->err);
    if (!trial->run)
        conclude(trial, NULL);
}

/* If none could be made ready, the run will find out why. */
static void on_ready(void *owner, const struct error *failure)
{
    timer_set(((struct trial *)owner)->timer, 0, start);
}

json_t *trial_run(struct options *options, const char *probe, const struct strings *arguments,
                  struct error *err)
{
    struct trial trial = {.options = options, .err = err};
    if (engine_init(&trial.engine, err) < 0)
        return NULL;
    run_spec_init(&trial.spec);
    const char *command[] = {ASSET_GUEST, "--probe", probe};
    for (size_t i = 0; i < COUNT(command); i++)
        strings_add(&trial.spec.argv, string_copy(command[i]));
    for (size_t i = 0; arguments && i < arguments->count; i++)
        strings_add(&trial.spec.argv, string_copy(arguments->items[i]));
    trial.signals = signals_new(&trial.engine.loop, on_signal, &trial);
    trial.timer = timer_new(&trial.engine.loop, &trial);
    if (options->probes_fork) {
        run_spec_set_code(&trial.spec, language_find("python", err), span_of(FROM_FORK));
        pool_manager_open(&trial.engine, false);
    }
    if (!options->probes_fork || !pool_reserve(&trial.engine, options, 1, on_ready, &trial, err))
        on_ready(&trial, NULL);
    engine_run(&trial.engine);
    run_spec_free(&trial.spec);
    return trial.result;
}

const char *trial_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
