#include "front/cli/verify/probe_runner.h"

#include "jail/assets.h"
#include "loop/defer.h"
#include "loop/signals.h"
#include "sandbox/result_text.h"
#include "sandbox/run/run.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define EXIT_NOT_FORKED 99
/* The probe takes the fork's place, with all of its confinement. */
#define FROM_FORK \
    "import os, sys\n" \
    "sys.modules['_cloche_entry'].__file__.endswith('template.py') or os._exit(99)\n" \
    "os.execv(sys.argv[1], sys.argv[1:])"

struct probe_state {
    struct engine engine;
    struct options *options;
    struct run_spec spec;
    struct run *run;
    struct signals *signals;
    struct deferred start;
    json_t *result;
    struct error *err;
};

int probe_options(const struct arguments *arguments, struct options *options, struct error *err)
{
    scoped_string path = own_flag_value(arguments, "config");
    scoped(config_free) struct config config = {arguments->values[FLAGS_SANDBOX],
                                                .cwd = getcwd(NULL, 0)};
    options_init(options);
    if (!config.cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if (path && strcmp(path, "-") == 0)
        return fail_config(err, 0, "the config is read for each sandbox, so it must be a file");
    if ((path && config_read(&config, path, err) < 0) ||
        config_apply_options(&config, options, err) < 0)
        return -1;
    /* A probe is no program of the user's. */
    string_replace(&options->log_path, NULL);
    options->spec.runs_probe = true;
    options->probes_fork = own_flag_is_set(arguments, "forked");
    return options_check(options, err);
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    static const struct error interrupted = {ERROR_CONFIG, "interrupted"};
    static const struct error not_forked = {ERROR_CONFIG,
                                            "--forked: these options get no template"};
    struct probe_state *state = owner;
    if (result && strcmp(result->status, "cancelled") == 0)
        failure = &interrupted;
    else if (result && result->exit_code == EXIT_NOT_FORKED)
        failure = &not_forked;
    if (failure)
        *state->err = *failure;
    else
        state->result = result_json(result);
    signals_free(state->signals);
    pool_manager_close(&state->engine);
}

static void on_signal(void *owner, int signal_number)
{
    struct probe_state *state = owner;
    if (state->run)
        run_cancel(state->run, signal_number);
}

static void start(void *owner)
{
    static const struct run_client client = {.finished = on_finished};
    struct probe_state *state = owner;
    struct error err;
    state->run = run_once(&state->engine, state->options, &state->spec, &client, state, &err);
    if (!state->run)
        on_finished(state, NULL, &err);
}

/* If none could be made ready, the run will find out why. */
static void on_ready(void *owner, const struct error *failure)
{
    struct probe_state *state = owner;
    defer(&state->engine.loop, &state->start, start, state);
}

json_t *probe_run(struct options *options, const char *probe, const struct strings *arguments,
                  struct error *err)
{
    struct probe_state state = {.options = options, .err = err};
    if (engine_init(&state.engine, err) < 0)
        return NULL;
    run_spec_init(&state.spec);
    strings_add_each(&state.spec.argv, ASSET_GUEST, "--probe", probe);
    if (arguments)
        strings_extend(&state.spec.argv, arguments);
    state.signals = signals_new(&state.engine.loop, on_signal, &state);
    if (options->probes_fork) {
        run_spec_set_code(&state.spec, language_find("python", err), span_of(FROM_FORK));
        pool_manager_open(&state.engine, false);
    }
    if (!options->probes_fork || !pool_reserve(&state.engine, options, 1, on_ready, &state, err))
        on_ready(&state, NULL);
    engine_run(&state.engine);
    run_spec_free(&state.spec);
    return state.result;
}

const char *probe_text(const json_t *object, const char *key)
{
    return value_text(json_object_get(object, key));
}
