/* What `doctor` and `verify` share: one probe of guest/probe.c, in a fresh sandbox that has the
 * options of the command line. */
#pragma once

#include "front/cli/load_config.h"

// clang-format off
#define PROBE_FLAG_SETS(own_flags) {"Options", own_flags}, {"Sandbox options", option_table}
#define PROBE_FLAGS \
    {"json", "json", OPTION_SWITCH, .help = "print the findings as JSON"}, \
    {"forked", "forked", OPTION_SWITCH, .help = "start each probe from a fork of a template"}, \
    CONFIG_FLAG
// clang-format on

/* Sets up `options`, even if it fails. */
int probe_options(const struct arguments *arguments, struct options *options, struct error *err);
/* Blocks, and takes what `options` holds. Returns the result's fields, with its output. */
json_t *probe_run(struct options *options, const char *probe, const struct strings *arguments,
                  struct error *err);
/* "" if there is no such text. */
const char *probe_text(const json_t *object, const char *key);
