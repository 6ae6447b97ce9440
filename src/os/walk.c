#include "os/walk.h"

#include "base/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct walk {
    walk_visitor *visit;
    void *context;
    struct error *err;
};

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

static unsigned char entry_type(int dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN || fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
        return entry->d_type;
    return (unsigned char)IFTODT(status.st_mode);
}

/* After a NULL, errno is 0 if the listing is complete. */
static const struct dirent *read_entry(DIR *listing)
{
    errno = 0;
    return readdir(listing);
}

static int descend(const struct walk *walk, const struct walk_entry *folder, unsigned depth)
{
    if (depth > WALK_DEPTH_MAX)
        return fail(walk->err, 0, "folders are nested more than %d deep", WALK_DEPTH_MAX);
    int fd = openat(folder->dir, folder->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == EACCES || errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return 0;
    scoped(close_listing) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        fd_close(&fd);
        return fail(walk->err, errno, "cannot list %s", folder->name);
    }
    for (const struct dirent *next; (next = read_entry(listing));) {
        if (strcmp(next->d_name, ".") == 0 || strcmp(next->d_name, "..") == 0)
            continue;
        scoped_string path = string_format("%s%s%s", folder->path, depth ? "/" : "", next->d_name);
        struct walk_entry entry = {fd, next->d_name, path, entry_type(fd, next), depth + 1};
        int verdict = walk->visit(&entry, walk->context, walk->err);
        if (verdict == 0 && entry.type == DT_DIR)
            verdict = descend(walk, &entry, depth + 1);
        if (verdict < 0)
            return -1;
    }
    /* A folder that has been removed, as that of a process in /proc, has nothing more in it. */
    return errno && errno != ENOENT && errno != ESRCH
               ? fail(walk->err, errno, "cannot list %s", folder->name)
               : 0;
}

int walk_tree_at(int dir, const char *folder, walk_visitor *visit, void *context, struct error *err)
{
    struct walk walk = {visit, context, err};
    return descend(&walk, &(struct walk_entry){dir, folder, "", DT_DIR, 0}, 0);
}

int walk_tree(const char *folder, walk_visitor *visit, void *context, struct error *err)
{
    return walk_tree_at(AT_FDCWD, folder, visit, context, err);
}
