/* `cloche-guest --probe NAME [ARG...]`: the program that `cloche verify` runs, with no more rights
 * than any other. Each probe prints what it got through to, and stops at a given limit. */
#pragma once

int probe_run(const char *name, char **arguments);
