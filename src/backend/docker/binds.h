/* The caller's mounts, as Docker's bind mounts, under the same rules as a native sandbox's. */
#pragma once

#include "backend/backend.h"
#include "backend/docker/idmap_mounts.h"
#include "jail/uid_map.h"

#include <sys/stat.h>

struct binds {
    struct mount_plan plan;
    struct idmap_mounts idmapped;
    struct stat *before; /* for each bind */
};

/* Adds the flags, and the setup steps whose answers binds_check needs. */
int binds_make(struct binds *binds, const struct sandbox_spec *spec,
               const struct sandbox_user *user, struct shared_folder **folders,
               struct strings *flags, struct strings *setup_steps, struct error *err);
/* Fails if the daemon would have to make a place for one of an image's volumes within a mount. */
int binds_check_volumes(const struct binds *binds, const struct strings *volumes,
                        struct error *err);
/* Fails unless the container got these very files. A remote daemon would mount its own. */
int binds_check(const struct binds *binds, const struct strings *handshake, struct error *err);
/* The container keeps its mounts. */
void binds_free(struct binds *binds);

/* `--mount=` with `settings`, and a destination that may hold any character. For free(). */
char *binds_flag(const char *settings, const char *source, const char *destination);
