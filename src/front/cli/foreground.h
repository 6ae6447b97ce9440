/* Runs a job in the foreground, joined to this process's standard streams. */
#pragma once

#include "sandbox/run/result.h"
#include "sandbox/run/spec.h"

/* With `as_json`, prints the result in place of the output. Returns the result's exit code. */
int console_run(struct options *options, struct run_spec *spec, bool as_json, struct error *err);

/* A result as --json shows it. */
json_t *console_result_json(const struct result *result);
