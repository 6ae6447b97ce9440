/* The subcommands. main.c reads the command line for each, and answers --help. */
#pragma once

#include "front/cli/load_config.h"

struct command {
    const char *name, *summary;
    const char *usage, *epilogue; /* before and after the flags in --help; the latter may be NULL */
    struct flag_set sets[FLAG_SETS_MAX + 1];
    enum {
        OPERANDS_NONE,
        OPERANDS_ANY,
        OPERANDS_END_FLAGS, /* as a command and its own flags do */
    } operands;
    /* Returns an exit code, or -1. */
    int (*run)(const struct arguments *arguments, struct error *err);
};

extern const struct command command_run, command_exec, command_agent, command_mcp, command_serve,
    command_ps, command_logs, command_doctor, command_verify, command_audit, command_rpc;

/* The private `cloche mcp --worker`. */
int command_mcp_worker(struct error *err);
