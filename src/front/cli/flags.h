/* The command line of a subcommand: its own flags, and those of the sandbox options. */
#pragma once

#include "sandbox/options/options.h"

#include <stdio.h>

struct flag_set {
    const char *title;
    const struct option *table; /* a one-letter flag takes one dash */
};

struct arguments {
    json_t *values[4];       /* for each flag set, a map by key */
    struct strings operands; /* what is not a flag */
    bool wants_help;
    bool wants_table; /* the private --help-table */
};

/* `sets` ends with a NULL table. With `operand_ends_flags`, all from the first operand on is
 * operands, as a command and its own flags are; else only "--" ends the flags. */
int flags_parse(char **argv, const struct flag_set *sets, bool operand_ends_flags,
                struct arguments *arguments, struct error *err);
/* The same, but for --help it prints `usage` and the flags, and returns 1. */
int flags_read(const char *usage, char **argv, const struct flag_set *sets, bool operand_ends_flags,
               struct arguments *arguments, struct error *err);
/* As flags_read, for a command that takes no operands. */
int flags_read_alone(const char *command, const char *usage, char **argv,
                     const struct flag_set *sets, struct arguments *arguments, struct error *err);
void arguments_free(struct arguments *arguments);
