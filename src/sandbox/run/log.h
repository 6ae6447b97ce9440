/* The log_file option: a line of JSON for each run, with what ran and what it printed.
 * docs/reference/result.md has the format. */
#pragma once

#include "json/value.h"

#include <uv.h>

/* Fails if the file cannot be written. Creates it. */
int run_log_check(const char *path, struct error *err);
/* Takes ownership of `fields`, and borrows `path`. Calls `done` later, with any failure. */
void run_log_add(uv_loop_t *loop, const char *path, json_t *fields,
                 void (*done)(void *owner, const struct error *failure), void *owner);
