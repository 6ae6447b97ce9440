#include "front/cli/load_config.h"

#include <errno.h>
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

int load_config(const struct arguments *arguments, struct config *config, struct error *err)
{
    scoped_string path = own_flag_value(arguments, "config");
    *config = (struct config){arguments->values[FLAGS_SANDBOX], arguments->values[FLAGS_GATE],
                              .cwd = getcwd(NULL, 0)};
    if (!config->cwd)
        return fail_config(err, errno, "cannot find the current folder");
    return path ? config_load(config, path, err) : 0;
}
