/* What the subcommands that run programs share: a config file, and flags that override it. */
#pragma once

#include "front/cli/flags.h"
#include "front/config.h"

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
/* Leaves `config` empty if no file is named. Free it whether this fails or not. */
int setup_load(const struct arguments *arguments, struct config *config, struct error *err);
/* These apply the config and then the flags, whose paths start at `cwd`, to what has only been
 * initialised. They may be used any number of times. The gate is left to be finished. */
int setup_apply_options(const struct arguments *arguments, const struct config *config,
                        const char *cwd, struct options *options, struct error *err);
int setup_apply_gate(const struct arguments *arguments, const struct config *config,
                     const char *cwd, struct gate_settings *gate, struct error *err);
/* Both, from the current folder. It finishes the gate, which asks at the terminal by default. */
int setup_apply(const struct arguments *arguments, const struct config *config,
                struct options *options, struct gate_settings *gate, struct error *err);
