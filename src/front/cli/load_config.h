/* What the subcommands that run programs share: a config file, and flags that override it. */
#pragma once

#include "front/cli/flags.h"
#include "service/config.h"

/* Where each is among a subcommand's flag sets. */
enum {
    FLAGS_OWN,
    FLAGS_SANDBOX,
    FLAGS_GATE,
    FLAGS_SHARED_COUNT,
};

// clang-format off
#define SHARED_FLAG_SETS(own_flags) \
    [FLAGS_OWN] = {"Options", own_flags}, \
    [FLAGS_SANDBOX] = {"Sandbox options", option_table}, \
    [FLAGS_GATE] = {"Options for the tools of a config file", gate_flags}

/* For the subcommand's own table. */
#define CONFIG_FLAG \
    {"config", "config", OPTION_SINGLE, "FILE", .help = "read options from a JSON file; flags win"}
// clang-format on

extern const struct option gate_flags[];

/* The value of one of the subcommand's own flags, for free(), or NULL. */
char *own_flag_value(const struct arguments *arguments, const char *key);
bool own_flag_is_set(const struct arguments *arguments, const char *key);
/* The flags, and the file that they name if they do. It borrows `arguments`. Free the config
 * whether this fails or not. */
int load_config(const struct arguments *arguments, struct config *config, struct error *err);
