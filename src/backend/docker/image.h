/* What an image says of itself. */
#pragma once

#include "backend/backend.h"

struct image {
    char *id;   /* in hex; it is by this that the image is run, since a name can move */
    char *user; /* as its USER has it; may be empty */
    struct strings env, volumes;
};

/* Pulls one that the daemon lacks, but never the default image, whose name is not ours on any
 * registry. In place of that a probe gets an empty one, and a note. */
int image_find(const struct sandbox_spec *spec, struct image *image, struct strings *notes,
               struct error *err);
void image_free(struct image *image);
