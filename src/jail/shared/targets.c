/* A target is a path that is protected because something of the host's own points to it: a link
 * with a protected name, a git config, or the user's shell. It need not exist. */
#include "jail/shared/scan.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define TARGETS_MAX 10000

static void add(struct scan *scan, struct strings *list, const char *base, const char *path)
{
    const char *top = scan->folder->host;
    scoped_string folder = string_format("%s/%s", top, base);
    scoped_string joined = path_expand(folder, path);
    scoped_string target = path_normalise(joined);
    if (!path_within(target, top) || strcmp(target, top) == 0 ||
        map_get(&scan->targets.known, span_of(target)))
        return;
    map_set(&scan->targets.known, span_of(target), scan);
    strings_add(list, string_copy(target + strlen(top) + (strlen(top) > 1)));
}

void targets_add(struct scan *scan, const char *base, const char *path)
{
    add(scan, &scan->targets.paths, base, path);
}

void targets_add_config(struct scan *scan, const char *base, const char *path)
{
    add(scan, &scan->targets.configs, base, path);
}

static int visit_within(const struct walk_entry *entry, void *context, struct error *err)
{
    struct scan *scan = context;
    struct statx status;
    scoped_string path = path_join(scan->root, entry->path);
    if (!scan_stat(entry, &status))
        return WALK_SKIP;
    scan_judge_within_root(scan, &(struct walk_entry){entry->dir, entry->name, .path = path},
                           &status);
    return scan_enter(scan, entry, &status);
}

/* A link on the way to a target is as good as the target, and so is judged in its place. */
static void visit(struct scan *scan, const char *target, enum protection protection)
{
    scoped_fd dir = fcntl(scan->folder->fd, F_DUPFD_CLOEXEC, 0);
    for (const char *start = target, *end; dir >= 0; start = end + 1) {
        end = strchrnul(start, '/');
        scoped_string name = span_copy((struct span){start, (size_t)(end - start)});
        scoped_string path = span_copy((struct span){target, (size_t)(end - target)});
        struct walk_entry entry = {dir, name, .path = path};
        struct statx status;
        struct error unused;
        if (!scan_stat(&entry, &status) || names_is_unprotected(scan->folder, path) ||
            (S_ISDIR(status.stx_mode) && scan_is_read_only(scan, &status)))
            return;
        if (!*end || S_ISLNK(status.stx_mode)) {
            scan_judge_root(scan, &entry, &status, protection);
            if (walk_tree_at(dir, name, visit_within, scan, &unused) < 0)
                scan_fail(scan, "look through", path);
            return;
        }
        scoped_fd outer = fd_take(&dir);
        dir = openat(outer, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
}

static void add_in_each(struct scan *scan, const struct strings *worktrees,
                        const struct strings *paths)
{
    for (size_t i = 0; i < MIN(worktrees->count * paths->count, TARGETS_MAX); i++)
        targets_add(scan, worktrees->items[i / paths->count], paths->items[i % paths->count]);
    errno = E2BIG;
    if (worktrees->count * paths->count > TARGETS_MAX)
        scan_fail(scan, "find the hooks of every repository in", "");
}

void targets_visit(struct scan *scan)
{
    struct targets *targets = &scan->targets;
    for (size_t i = 0; i < scan->folder->fixed_targets.count; i++)
        targets_add(scan, "", scan->folder->fixed_targets.items[i]);
    for (size_t i = 0; i < targets->configs.count; i++)
        visit(scan, targets->configs.items[i], PROTECTED_INCLUDED_CONFIG);
    add_in_each(scan, &targets->linked_worktrees, &targets->hooks_paths);
    add_in_each(scan, &targets->worktrees, &targets->included_hooks_paths);
    for (size_t i = 0; i < targets->paths.count; i++)
        visit(scan, targets->paths.items[i], PROTECTED);
}

void targets_free(struct targets *targets)
{
    strings_free(&targets->paths);
    strings_free(&targets->configs);
    strings_free(&targets->worktrees);
    strings_free(&targets->linked_worktrees);
    strings_free(&targets->hooks_paths);
    strings_free(&targets->included_hooks_paths);
    map_clear(&targets->known, NULL);
}
