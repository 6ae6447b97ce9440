/* The command line of a subcommand: its own flags, and those of the sandbox options. */
#pragma once

#include "sandbox/options/options.h"

#define FLAG_SETS_MAX 4

struct flag_set {
    const char *title;
    const struct option *table; /* a one-letter flag takes one dash */
};

struct arguments {
    json_t *values[FLAG_SETS_MAX]; /* for each flag set, a map by key */
    struct strings operands;       /* what is not a flag */
    bool wants_help;
    bool wants_table; /* the private --help-table */
};

/* `sets` ends with a NULL table. With `operand_ends_flags`, all from the first operand on is
 * operands, as a command and its own flags are; else only "--" ends the flags. */
int flags_parse(char **argv, const struct flag_set *sets, bool operand_ends_flags,
                struct arguments *arguments, struct error *err);
void flags_print_help(const char *usage, const struct flag_set *sets);
/* For scripts/option_tables.py, which also needs the keys that --help leaves out. */
void flags_print_table(const struct flag_set *sets);
void arguments_free(struct arguments *arguments);
