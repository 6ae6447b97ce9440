/* Checks that a program cannot change the files that the gate relies on. */
#pragma once

#include "backend/backend.h"
#include "gate/settings.h"

/* Fails if the sandbox could write the config, the audit log, the day's counts, a host command or
 * an MCP server, or could read the audit key. */
int writable_check(const struct gate_settings *settings, const struct sandbox_spec *spec,
                   struct error *err);
/* The same for one more file that the host writes. `path` may be NULL. */
int writable_check_file(const char *what, const char *path, const struct sandbox_spec *spec,
                        struct error *err);
