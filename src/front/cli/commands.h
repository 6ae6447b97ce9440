/* The subcommands. Each takes the words after its name, and returns an exit code or -1. */
#pragma once

#include "base/error.h"

int command_run(char **argv, struct error *err);
int command_exec(char **argv, struct error *err);
int command_agent(char **argv, struct error *err);
int command_mcp(char **argv, struct error *err);
int command_serve(char **argv, struct error *err);
int command_ps(char **argv, struct error *err);
int command_logs(char **argv, struct error *err);
int command_doctor(char **argv, struct error *err);
int command_verify(char **argv, struct error *err);
int command_audit(char **argv, struct error *err);
int command_rpc(char **argv, struct error *err);
