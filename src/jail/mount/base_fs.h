/* The part of the file system that every native sandbox has. */
#pragma once

#include "jail/mount/plan.h"
#include "jail/spec.h"

/* The host's software, and the settings that it needs. */
void base_fs_plan_host(struct mount_plan *plan);
/* Devices, writable folders and generated files. These go on top of the host's or a rootfs's. */
void base_fs_plan(struct mount_plan *plan, const struct sandbox_spec *spec);
/* Whether a host path, with no link in it, is in every sandbox already. */
bool base_fs_includes(const char *path);
