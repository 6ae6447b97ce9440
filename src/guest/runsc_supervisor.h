/* The first process of the namespaces that gVisor runs in. It ties gVisor's life to the stream's,
 * whatever has become of the guest inside. */
#pragma once

#include "base/error.h"

/* Returns, with the reason, when the command or the stream has ended. */
void runsc_supervisor_run(char **command, struct error *err);
