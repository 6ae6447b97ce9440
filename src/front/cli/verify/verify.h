/* The checks of `cloche verify`. */
#pragma once

#include "front/cli/verify/probe_runner.h"

#define CANARY_VARIABLE "CLOCHE_CANARY"

struct check {
    struct options options; /* the user's; a check may narrow them before its probe runs */
    json_t *result;         /* of its probe */
    char *finding;          /* a phrase for the table */
    struct error *err;
};

/* Returns 1 if the boundary held, 0 if it did not, or -1 if it could not be tried. */
typedef int check_function(struct check *check);
check_function check_files, check_writing, check_variables, check_loopback, check_calls,
    check_privileges, check_memory, check_processes, check_cpu, check_disk, check_time,
    check_output;

/* Runs the check's probe. Fails unless the probe ends well, or with the status `or_status`. */
int check_try(struct check *check, const char *probe, const struct strings *arguments,
              const char *or_status);
/* Sets the finding, and is 1 if `holds`. */
#define conclude(check, holds, ...) \
    (string_replace(&(check)->finding, string_format(__VA_ARGS__)), (holds) ? 1 : 0)
