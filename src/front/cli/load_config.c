#include "front/cli/load_config.h"

#include "base/path.h"
#include "gate/approval/terminal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// clang-format off
const struct option gate_flags[] = {
    {"allow", "allow", OPTION_LIST, "GLOB", .help = "call these tools without asking"},
    {"ask", "ask", OPTION_LIST, "GLOB", .help = "ask first; at the terminal, if no approver is set"},
    {"deny", "deny", OPTION_LIST, "GLOB", .help = "never call these tools"},
    {"audit", "audit", OPTION_SINGLE, "FILE", .help = "record the run and its calls in this log"},
    {0},
};
// clang-format on

char *own_flag_value(const struct arguments *arguments, const char *key)
{
    return value_to_name(json_object_get(arguments->values[FLAGS_OWN], key));
}

bool own_flag_is_set(const struct arguments *arguments, const char *key)
{
    return json_is_true(json_object_get(arguments->values[FLAGS_OWN], key));
}

static void ask_at_terminal_by_default(struct gate_settings *gate)
{
    scoped_string terminal = terminal_find();
    if (terminal && gate_settings_may_ask(gate) && !gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "terminal", &terminal_provider,
                                   terminal_new(terminal));
}

int setup_load(const struct arguments *arguments, struct config *config, struct error *err)
{
    scoped_string path = own_flag_value(arguments, "config");
    return path ? config_load(config, path, err) : 0;
}

int setup_apply_options(const struct arguments *arguments, const struct config *config,
                        const char *cwd, struct options *options, struct error *err)
{
    if (config_apply_options(config, options, err) < 0)
        return -1;
    return options_apply(options, arguments->values[FLAGS_SANDBOX], cwd, err);
}

int setup_apply_gate(const struct arguments *arguments, const struct config *config,
                     const char *cwd, struct gate_settings *gate, struct error *err)
{
    const char *path = config->path;
    gate->config_path = path && strcmp(path, "-") != 0 ? path_join(cwd, path) : NULL;
    gate->keyring = audit_keyring_from_environment();
    if (config_apply_gate(config, gate, err) < 0)
        return -1;
    return gate_settings_apply(gate, arguments->values[FLAGS_GATE], cwd, err);
}

int setup_apply(const struct arguments *arguments, const struct config *config,
                struct options *options, struct gate_settings *gate, struct error *err)
{
    scoped_string cwd = getcwd(NULL, 0);
    if (!cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if (setup_apply_options(arguments, config, cwd, options, err) < 0 ||
        setup_apply_gate(arguments, config, cwd, gate, err) < 0)
        return -1;
    ask_at_terminal_by_default(gate);
    return gate_settings_finish(gate, err);
}
