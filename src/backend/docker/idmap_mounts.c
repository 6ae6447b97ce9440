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

#define MOUNTS_FOLDER "/run/cloche-mounts"

/* The lock dies with its engine, so a folder that can be locked is stale. */
static int lock(const char *path)
{
    scoped_fd dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 ? -1 : fd_take(&dir);
}

/* Held while a folder is made, so that it is not removed as stale before it is locked. */
static int lock_top(int operation)
{
    scoped_fd dir = open(MOUNTS_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 || file_lock(dir, operation) < 0 ? -1 : fd_take(&dir);
}

static int create_folder(struct idmap_mounts *mounts)
{
    mkdir(MOUNTS_FOLDER, 0700);
    scoped_fd top = lock_top(LOCK_SH);
    scoped_string path = path_join(MOUNTS_FOLDER, id_new("cloche").text);
    if (top < 0 || mkdir(path, 0700) < 0 || (mounts->dir = lock(path)) < 0)
        return -1;
    mounts->path = string_copy(path);
    return 0;
}

char *idmap_mounts_add(struct idmap_mounts *mounts, int tree, struct error *err)
{
    struct stat status;
    if (fstat(tree, &status) == 0 && (mounts->path || create_folder(mounts) == 0)) {
        scoped_string target = string_format("%s/%u", mounts->path, mounts->count++);
        if ((S_ISDIR(status.st_mode) ? mkdir(target, 0700) : mknod(target, S_IFREG, 0)) == 0 &&
            mount_attach(tree, AT_FDCWD, target) == 0)
            return string_copy(target);
    }
    error_set(err, ERROR_SANDBOX, errno, "cannot put an id-mapped mount in " MOUNTS_FOLDER);
    return NULL;
}

/* It never goes into a folder, so that a mount which stayed could lose nothing. */
static int remove_mount(const struct walk_entry *entry, void *mounts, struct error *err)
{
    scoped_string target = path_join(mounts, entry->name);
    umount2(target, MNT_DETACH | UMOUNT_NOFOLLOW);
    remove(target);
    return WALK_SKIP;
}

static void remove_folder(char *path)
{
    struct error unused;
    walk_tree(path, remove_mount, path, &unused);
    rmdir(path);
}

void idmap_mounts_clear(struct idmap_mounts *mounts)
{
    if (!mounts->path)
        return;
    remove_folder(mounts->path);
    fd_close(&mounts->dir);
    string_replace(&mounts->path, NULL);
}

static int remove_if_stale(const struct walk_entry *entry, void *context, struct error *err)
{
    scoped_string path = path_join(MOUNTS_FOLDER, entry->name);
    scoped_fd dir = lock(path);
    if (dir >= 0)
        remove_folder(path);
    return WALK_SKIP;
}

void idmap_mounts_remove_stale(void)
{
    struct error unused;
    scoped_fd top = lock_top(LOCK_EX);
    if (top >= 0)
        walk_tree(MOUNTS_FOLDER, remove_if_stale, NULL, &unused);
}
