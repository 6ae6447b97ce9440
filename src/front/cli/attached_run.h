/* Runs a program with this process's standard streams as its own. */
#pragma once

#include "service/service.h"

/* `params` are those of the operation "run", with `code` as their blob. With `as_json`, prints the
 * result in place of the output. Returns the result's exit code. */
int run_attached(const struct config *config, json_t *params, struct span code, bool as_json,
                 struct error *err);
