#include "backend/docker/idmap_mounts.h"

#include "base/fd.h"
#include "base/id.h"
#include "base/path.h"
#include "jail/mount/apply.h"
#include "os/locked_file.h"
#include "os/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGES "/run/cloche-mounts"

/* The lock dies with its engine, so a stage that can be locked is nobody's. */
static int lock(const char *path)
{
    scoped_fd dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 ? -1 : fd_take(&dir);
}

/* Held while a stage is made, so that no sweep finds it before it is locked. */
static int lock_stages(int operation)
{
    scoped_fd dir = open(STAGES, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 || file_lock(dir, operation) < 0 ? -1 : fd_take(&dir);
}

static int open_stage(struct idmap_mounts *stage)
{
    mkdir(STAGES, 0700);
    scoped_fd stages = lock_stages(LOCK_SH);
    scoped_string path = path_join(STAGES, id_new("cloche").text);
    if (stages < 0 || mkdir(path, 0700) < 0 || (stage->dir = lock(path)) < 0)
        return -1;
    stage->path = string_copy(path);
    return 0;
}

char *idmap_mounts_add(struct idmap_mounts *stage, int tree, struct error *err)
{
    struct stat status;
    if (fstat(tree, &status) == 0 && (stage->path || open_stage(stage) == 0)) {
        scoped_string place = string_format("%s/%u", stage->path, stage->count++);
        if ((S_ISDIR(status.st_mode) ? mkdir(place, 0700) : mknod(place, S_IFREG, 0)) == 0 &&
            mount_attach(tree, AT_FDCWD, place) == 0)
            return string_copy(place);
    }
    error_set(err, ERROR_SANDBOX, errno, "cannot put an id-mapped mount in " STAGES);
    return NULL;
}

/* It never goes into a folder, so that a mount which stayed could lose nothing. */
static int remove_place(const struct walk_entry *entry, void *stage, struct error *err)
{
    scoped_string place = path_join(stage, entry->name);
    umount2(place, MNT_DETACH | UMOUNT_NOFOLLOW);
    remove(place);
    return WALK_SKIP;
}

static void remove_stage(char *path)
{
    struct error unused;
    walk_tree(path, remove_place, path, &unused);
    rmdir(path);
}

void idmap_mounts_clear(struct idmap_mounts *stage)
{
    if (!stage->path)
        return;
    remove_stage(stage->path);
    fd_close(&stage->dir);
    string_replace(&stage->path, NULL);
}

static int remove_if_left(const struct walk_entry *entry, void *context, struct error *err)
{
    scoped_string path = path_join(STAGES, entry->name);
    scoped_fd dir = lock(path);
    if (dir >= 0)
        remove_stage(path);
    return WALK_SKIP;
}

void idmap_mounts_sweep(void)
{
    struct error unused;
    scoped_fd stages = lock_stages(LOCK_EX);
    if (stages >= 0)
        walk_tree(STAGES, remove_if_left, NULL, &unused);
}
