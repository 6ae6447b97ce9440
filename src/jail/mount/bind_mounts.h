/* The host folders and files that the caller gave to the sandbox. */
#pragma once

#include "jail/mount/plan.h"
#include "jail/shared/folder.h"
#include "jail/spec.h"

/* Looks through each, so it takes time in proportion to the files in them. Adds the writable ones
 * to `*folders`, even if it fails. */
int bind_mounts_plan(struct mount_plan *plan, const struct sandbox_spec *spec,
                     struct shared_folder **folders, struct error *err);
/* Whether the sandbox could write a host path, which has no link in it. */
bool bind_mounts_can_write(const struct sandbox_spec *spec, const char *path);
/* The same, for the path or anything beneath it. */
bool bind_mounts_overlap_writable(const struct sandbox_spec *spec, const char *path);
/* An earlier program may have left a link in a writable folder, for a later mount to follow.
 * `real` is where `path` leads. */
bool bind_mounts_lead_out_of_writable(const struct sandbox_spec *spec, const char *path,
                                      const char *real);
/* Fails if the sandbox could change the command `name` that the host is to run, found at `path`. */
int bind_mounts_check_command(const struct sandbox_spec *spec, const char *name, const char *path,
                              struct error *err);
/* The same for all of PATH: for a command that is looked up again later, or that runs others. */
int bind_mounts_check_search_path(const struct sandbox_spec *spec, const char *name,
                                  struct error *err);
