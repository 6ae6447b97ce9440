/* The flags of `docker run` that make a container a sandbox. */
#pragma once

#include "backend/backend.h"
#include "backend/docker/image.h"
#include "jail/uid_map.h"

/* All but the user and the mounts. */
void hardening_add(struct strings *flags, const struct sandbox_spec *spec);
/* The user, and the folders that it can write. */
void hardening_add_folders(struct strings *flags, const struct sandbox_spec *spec,
                           const struct image *image, const struct sandbox_user *user);
/* A daemon drops, with only a warning, a limit that its kernel cannot keep.
 * `inspected` is the output of `docker container inspect`. */
int hardening_check(const json_t *inspected, struct strings *notes, struct error *err);
