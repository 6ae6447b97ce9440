/* The mounts that this process sees. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

/* The folder `root` of the file system on `device` is shown at `point`. */
struct mount_entry {
    uint64_t id;
    char *device, *root, *point, *type;
    char *options; /* the file system's, not the mount's */
};

/* All zeros is an empty one. */
struct mountinfo {
    struct mount_entry *items;
    size_t count;
};
#define scoped_mountinfo scoped(mountinfo_free) struct mountinfo

/* Fails with errno set. */
int mountinfo_read(struct mountinfo *mounts);
void mountinfo_free(struct mountinfo *mounts);

/* Where the mount shows a path of its file system, or NULL if it does not. For free(). */
char *mountinfo_show(const struct mount_entry *mount, const char *place);
/* The reverse: what a path within the mount is in its file system. */
char *mountinfo_place(const struct mount_entry *mount, const char *path);
