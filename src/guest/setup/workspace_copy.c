#include "guest/setup/workspace_copy.h"

#include "base/fd.h"
#include "base/path.h"
#include "os/walk.h"
#include "wire/handshake.h"
#include "wire/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int copy_file(const struct walk_entry *entry, const char *path)
{
    struct stat status;
    scoped_fd from = openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0 || fstat(from, &status) < 0)
        return -1;
    scoped_fd to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0777);
    char bytes[64 * KIB];
    for (ssize_t got; to >= 0 && (got = read(from, bytes, sizeof bytes)) >= 0;) {
        if (!got)
            return 0;
        if (fd_write_all(to, (struct span){bytes, (size_t)got}) < 0)
            break;
    }
    return -1;
}

static int copy_link(const struct walk_entry *entry, const char *path)
{
    char target[PATH_MAX] = "";
    if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0)
        return -1;
    return symlink(target, path);
}

/* A mount keeps what it has, which may be the caller's files. */
static bool is_mounted_on(const char *path)
{
    struct stat place, top;
    return lstat(path, &place) == 0 && stat(GUEST_WORKSPACE, &top) == 0 &&
           (place.st_dev != top.st_dev || !S_ISDIR(place.st_mode));
}

static int copy_folder(const struct walk_entry *entry, const char *path)
{
    if (faccessat(entry->dir, entry->name, R_OK | X_OK, 0) < 0)
        return -1;
    return mkdir(path, 0755) == 0 || errno == EEXIST ? 0 : -1; /* on the way to a mount */
}

static int copy_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    scoped_string path = path_join(GUEST_WORKSPACE, entry->path);
    int status = 0;
    if (is_mounted_on(path))
        return WALK_SKIP;
    if (entry->type == DT_DIR)
        status = copy_folder(entry, path);
    else if (entry->type == DT_LNK)
        status = copy_link(entry, path);
    else if (entry->type == DT_REG && strcmp(entry->path, SEED_MARK) != 0)
        status = copy_file(entry, path);
    return status < 0 ? fail(err, errno, "cannot copy the image's %s", path) : 0;
}

int workspace_copy(const char *folder, struct error *err)
{
    if (access(folder, R_OK | X_OK) < 0)
        return fail(err, errno, "cannot copy the image's " GUEST_WORKSPACE);
    return walk_tree(folder, copy_entry, NULL, err);
}
