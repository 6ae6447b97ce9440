#include "sandbox/options/path_aliases.h"

#include "base/path.h"
#include "os/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel is asked, since the mount with the longest path may lie covered by a later one. */
static const struct mount_entry *mount_of(const struct mountinfo *mounts, const char *path)
{
    scoped_string there = string_copy(path);
    struct statx status = {0};
    while (statx(AT_FDCWD, there, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_MNT_ID, &status) &&
           strcmp(there, "/") != 0)
        string_replace(&there, path_parent(there));
    for (size_t i = 0; i < mounts->count && status.stx_mask & STATX_MNT_ID; i++) {
        if (mounts->items[i].id == status.stx_mnt_id)
            return &mounts->items[i];
    }
    return NULL;
}

bool alias_is_bound_within(const struct mountinfo *mounts, const char *path, const char *folder)
{
    const struct mount_entry *own = mount_of(mounts, path);
    scoped_string place = own ? mountinfo_place(own, path) : NULL;
    for (size_t i = 0; place && i < mounts->count; i++) {
        const struct mount_entry *other = &mounts->items[i];
        scoped_string alias =
            strcmp(other->device, own->device) == 0 ? mountinfo_show(other, place) : NULL;
        if (alias && path_within(alias, folder))
            return true;
    }
    return false;
}

struct link_search {
    struct stat file;
    bool has_found;
};

static int compare_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    struct link_search *search = context;
    struct stat other;
    search->has_found = entry->type == DT_REG &&
                        fstatat(entry->dir, entry->name, &other, AT_SYMLINK_NOFOLLOW) == 0 &&
                        other.st_dev == search->file.st_dev && other.st_ino == search->file.st_ino;
    return search->has_found ? -1 : 0;
}

int alias_find_link(const char *path, const char *folder, struct error *err)
{
    struct link_search search = {0};
    if (stat(path, &search.file) < 0 || !S_ISREG(search.file.st_mode) || search.file.st_nlink < 2)
        return 0;
    if (compare_entry(&(struct walk_entry){AT_FDCWD, folder, "", DT_REG, 0}, &search, err) == 0 &&
        walk_tree(folder, compare_entry, &search, err) == 0)
        return 0;
    return search.has_found ? 1 : -1;
}
