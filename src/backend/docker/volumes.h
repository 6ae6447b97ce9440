/* Two volumes go into each container, read-only, so that the daemon need not see our files. One
 * has the assets, and is named by its hash. The other has the image's own /workspace. */
#pragma once

#include "backend/docker/image.h"
#include "base/buffer.h"

struct asset_volume {
    struct buffer archive;
    char name[64];
};

void asset_volume_init(struct asset_volume *assets);
/* Adds what mounts the two, and the setup steps that fail unless both have been filled. */
void volumes_mount(const struct asset_volume *assets, const struct image *image,
                   struct strings *flags, struct strings *setup_steps);
/* Fills whichever is not complete. Blocks. */
int volumes_fill(const struct asset_volume *assets, const struct image *image, struct error *err);
