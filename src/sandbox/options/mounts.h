/* The options that show a host's files in a sandbox. Each is the `apply` of its table entry. */
#pragma once

#include "sandbox/options/options.h"

int option_apply_workspace(struct options *options, struct setting setting, struct error *err);
int option_apply_packages_dir(struct options *options, struct setting setting, struct error *err);
int option_apply_mounts(struct options *options, struct setting setting, struct error *err);
