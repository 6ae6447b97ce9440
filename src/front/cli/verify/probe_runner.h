/* What `doctor` and `verify` share: one probe of guest/probe.c, in a fresh sandbox that has the
 * options of the command line. */
#pragma once

#include "front/cli/flags.h"

/* The flag sets of a command that makes trials. The first must have "config" and "json". */
enum {
    PROBE_OWN,
    PROBE_SANDBOX
};

// clang-format off
#define PROBE_FLAGS \
    {"json", "json", OPTION_SWITCH, .help = "print the findings as JSON"}, \
    {"forked", "forked", OPTION_SWITCH, .help = "start each probe from a fork of a template"}, \
    {"config", "config", OPTION_SINGLE, "FILE", .help = "read options from a JSON file; flags win"}
// clang-format on

/* Parses `argv`. Returns 1 if it has printed the help instead. */
int probe_parse(const char *command, const char *usage, char **argv, const struct option *own,
                struct arguments *arguments, struct error *err);
/* Sets up `options`, even if it fails. */
int probe_options(const struct arguments *arguments, struct options *options, struct error *err);
/* Blocks, and takes what `options` holds. Returns the result's fields, with "stdout". */
json_t *probe_run(struct options *options, const char *probe, const struct strings *arguments,
                  struct error *err);
/* "" if there is no such text. */
const char *probe_text(const json_t *object, const char *key);
