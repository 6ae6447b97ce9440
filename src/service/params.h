/* Reads the parameters that several operations share. Each function takes what has only been
 * initialised, and starts from the service's config. */
#pragma once

#include "sandbox/run/spec.h"
#include "service/operation.h"

int params_read_options(const struct operation *operation, struct options *options,
                        struct error *err);
/* It finishes the gate. */
int params_read_gate(struct operation *operation, struct gate_settings *gate, struct error *err);
/* A folder of the caller's, for free(). It is the config's if the parameter is absent. */
char *params_read_folder(const struct operation *operation, const char *name, struct error *err);
/* The rest is only for `begin`. With no "journal", it stays that of a first attempt. */
int params_read_journal(const struct operation *operation, struct journal *journal,
                        struct error *err);
/* The program, its input, its files, its gate and its journal. */
int params_read_run(struct operation *operation, struct run_spec *spec, struct error *err);

/* The options that an owner's sandboxes start from, for a front to describe. */
int owner_read_options(const struct owner *owner, struct options *options, struct error *err);
