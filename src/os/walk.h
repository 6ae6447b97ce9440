/* Walking a folder that a program may be changing: by descriptor, and never through a link. */
#pragma once

#include "base/error.h"

struct walk_entry {
    int dir;            /* the folder that holds it */
    const char *name;   /* its name there */
    const char *path;   /* its path from the top */
    unsigned char type; /* DT_REG and so on */
    unsigned depth;     /* 1 for what is in the top */
};

/* Returns 0 to go on, WALK_SKIP to stay out of this folder, or -1 to end the walk. */
typedef int walk_visitor(const struct walk_entry *entry, void *context, struct error *err);
#define WALK_SKIP 1
#define WALK_DEPTH_MAX 200 /* entering a deeper folder fails the walk */

/* Visits everything beneath `folder`. Passes over folders that vanish or may not be read. */
int walk_tree(const char *folder, walk_visitor *visit, void *context, struct error *err);
int walk_tree_at(int dir, const char *folder, walk_visitor *visit, void *context,
                 struct error *err);
