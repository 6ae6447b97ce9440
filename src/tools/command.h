/* Host commands as tools and approvers. JSON goes to the command's standard input and comes back on
 * its standard output. No shell is involved, and nothing of the program's reaches its arguments. */
#pragma once

#include "tools/tool.h"

/* Of `cloche serve`. No command inherits it. */
#define TOKEN_VARIABLE "CLOCHE_TOKEN"
#define REVIEWER_TOKEN_VARIABLE "CLOCHE_REVIEWER_TOKEN"

struct host_command {
    struct strings argv, env;
    char *folder;
    bool talks_to_user; /* keeps our standard error and terminal, as an approver may need to */
};

extern const struct tool_provider command_provider;

/* Reads the "command" and "env" of `definition`. The command runs in `folder`.
 * The result is a context for command_provider, which releases it. */
struct host_command *host_command_new(const json_t *definition, const char *folder,
                                      struct error *err);
/* Adds the files that the command line names: the program, and any script. */
void host_command_files(const struct host_command *command, struct strings *paths);
void host_command_free(struct host_command *command);

/* Adds the tools of a config file: a map from names to definitions that have a "command". */
int toolset_add_commands(struct toolset *tools, const json_t *map, const char *folder,
                         struct error *err);
