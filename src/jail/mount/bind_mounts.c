#include "jail/mount/bind_mounts.h"

#include "audit/key.h"
#include "base/map.h"
#include "base/path.h"
#include "os/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HIDDEN_MAX 1000

struct search {
    struct mount_plan *plan;
    const struct mount_spec *mount;
    size_t hidden;
};

/* The real paths of the writable mounts, as keys. */
#define scoped_sources scoped(map_free) struct map

static struct map writable_sources(const struct sandbox_spec *spec)
{
    struct map sources = {0};
    for (size_t i = 0; i < spec->mount_count; i++) {
        scoped_string real = spec->mounts[i].writable ? realpath(spec->mounts[i].host, NULL) : NULL;
        if (real)
            map_set(&sources, span_of(real), &spec->mounts[i]);
    }
    return sources;
}

static bool is_within_any(const struct map *sources, const char *path)
{
    struct span ancestor = span_of(path);
    for (; ancestor.length; ancestor.length--) {
        bool is_whole = !path[ancestor.length] || path[ancestor.length] == '/';
        if ((is_whole || ancestor.length == 1) && map_get(sources, ancestor))
            return true;
    }
    return false;
}

bool bind_mounts_can_write(const struct sandbox_spec *spec, const char *path)
{
    scoped_sources sources = writable_sources(spec);
    return is_within_any(&sources, path);
}

bool bind_mounts_overlap_writable(const struct sandbox_spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->mount_count; i++) {
        scoped_string real = spec->mounts[i].writable ? realpath(spec->mounts[i].host, NULL) : NULL;
        if (real && (path_within(path, real) || path_within(real, path)))
            return true;
    }
    return false;
}

/* A write through mmap keeps a file's set-id bits, so the program could fill it with its own.
 * A set-gid file that its group cannot run counts too: setting an ACL would change that. */
static int refuse_set_id(int dir, const char *name, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return 0;
    if (status.st_mode & (S_ISUID | S_ISGID))
        return fail_config(err, 0, "%s is set-uid or set-gid; clear that, or mount it read-only",
                           path);
    return 0;
}

/* Whether the program could get into a folder that we cannot look through: by knowing a name in it,
 * or by changing its mode. */
static bool escapes_search(int dir, const char *name, bool writable)
{
    struct stat status;
    if (faccessat(dir, name, R_OK | X_OK, AT_EACCESS) == 0)
        return false;
    return faccessat(dir, name, X_OK, AT_EACCESS) == 0 ||
           (writable && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_uid == geteuid());
}

static int hide(struct search *search, const char *path, struct error *err)
{
    if (++search->hidden > HIDDEN_MAX)
        return fail_config(err, 0, "it holds more than %d sockets, FIFOs and unreadable folders",
                           HIDDEN_MAX);
    scoped_string inside = path_join(search->mount->guest, path);
    mount_plan_add(search->plan, STEP_HIDE, inside, NULL, 0);
    return WALK_SKIP;
}

/* Even on a read-only mount, a socket or FIFO leads to whatever holds its other end. */
static int check_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    struct search *search = context;
    if (entry->type == DT_REG && search->mount->writable)
        return refuse_set_id(entry->dir, entry->name, entry->path, err);
    if (entry->type == DT_SOCK || entry->type == DT_FIFO ||
        (entry->type == DT_DIR && escapes_search(entry->dir, entry->name, search->mount->writable)))
        return hide(search, entry->path, err);
    return 0;
}

/* Whether the sandbox could change `path`, which need not exist, or where it leads. */
static bool can_redirect(const struct map *sources, const char *path)
{
    scoped_string ancestor = string_copy(path);
    for (; strcmp(ancestor, "/") != 0; string_replace(&ancestor, path_parent(ancestor))) {
        scoped_string real = realpath(ancestor, NULL);
        if (real && is_within_any(sources, real))
            return true;
    }
    return false;
}

static bool leads_out(const struct map *sources, const char *path, const char *real)
{
    return sources->count && !is_within_any(sources, real) && can_redirect(sources, path);
}

bool bind_mounts_lead_out_of_writable(const struct sandbox_spec *spec, const char *path,
                                      const char *real)
{
    scoped_sources sources = writable_sources(spec);
    return leads_out(&sources, path, real);
}

int bind_mounts_check_command(const struct sandbox_spec *spec, const char *name, const char *path,
                              struct error *err)
{
    scoped_sources sources = writable_sources(spec);
    if (!can_redirect(&sources, path))
        return 0;
    return fail_config(err, 0,
                       "%s is on PATH and the sandbox can write it, so a program could have its "
                       "own code run on the host by way of %s; take it off PATH, or make the "
                       "mount read-only",
                       path, name);
}

int bind_mounts_check_search_path(const struct sandbox_spec *spec, const char *name,
                                  struct error *err)
{
    const char *variable = getenv("PATH");
    scoped_string entries = string_format("%s:", variable ? variable : "/usr/bin");
    scoped_string cwd = getcwd(NULL, 0);
    for (struct span rest = span_of(entries), entry; span_split(&rest, ':', &entry);) {
        scoped_string given = span_copy(entry);
        scoped_string folder = path_join(cwd ? cwd : "/", given);
        scoped_string command = path_join(folder, name);
        if (bind_mounts_check_command(spec, name, folder, err) < 0 ||
            bind_mounts_check_command(spec, name, command, err) < 0)
            return -1;
    }
    return 0;
}

/* Whoever has the key can forge any of the user's audit logs, and not only this run's. */
static void hide_audit_key(struct mount_plan *plan, const struct mount_spec *mount,
                           const char *real)
{
    scoped(audit_keyring_free) struct audit_keyring keyring = audit_keyring_from_environment();
    scoped_string folder = keyring.folder ? realpath(keyring.folder, NULL) : NULL;
    if (!folder || !path_within(folder, real))
        return;
    scoped_string inside =
        string_format("%s%s", mount->guest, folder + (real[1] ? strlen(real) : 0));
    mount_plan_add(plan, STEP_HIDE, inside, NULL, 0);
}

static int plan_bind(struct mount_plan *plan, const struct sandbox_spec *spec,
                     const struct map *sources, const struct mount_spec *mount,
                     struct shared_folder **folders, struct error *err)
{
    scoped_string real = realpath(mount->host, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        return fail_config(err, errno, "cannot find it");
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail_config(err, 0, "it is a socket, FIFO or device, not a file or folder");
    if (leads_out(sources, mount->host, real))
        return fail_config(err, 0, "it leads through a link that the program can write, to %s",
                           real);
    if (S_ISDIR(status.st_mode) && faccessat(AT_FDCWD, real, R_OK | X_OK, AT_EACCESS) < 0)
        return fail_config(err, errno, "cannot look through it");
    mount_plan_add(plan, STEP_BIND, mount->guest, real,
                   STEP_PRIVATE | (mount->writable ? STEP_WRITABLE : 0));
    if (S_ISDIR(status.st_mode)
            ? walk_tree(real, check_entry, &(struct search){plan, mount, 0}, err) < 0
            : mount->writable && refuse_set_id(AT_FDCWD, real, "it", err) < 0)
        return -1;
    hide_audit_key(plan, mount, real);
    return mount->writable ? shared_folder_open(folders, spec, mount, real, plan, err) : 0;
}

int bind_mounts_plan(struct mount_plan *plan, const struct sandbox_spec *spec,
                     struct shared_folder **folders, struct error *err)
{
    scoped_sources sources = writable_sources(spec);
    for (size_t i = 0; i < spec->mount_count; i++) {
        if (plan_bind(plan, spec, &sources, &spec->mounts[i], folders, err) < 0)
            return fail_within(err, "cannot mount %s", spec->mounts[i].host);
    }
    return 0;
}
