/* What an image says of itself. */
#pragma once

#include "base/error.h"

#define IMAGE_DEFAULT "cloche-sandbox"

struct image {
    char *id;   /* in hex; it is by this that the image is run, since a name can move */
    char *user; /* as its USER has it; may be empty */
    struct strings env, volumes;
};

/* Pulls one that the daemon lacks. A NULL `name` is the default image, which is never pulled. */
int image_find(const char *name, struct image *image, struct error *err);
void image_free(struct image *image);
