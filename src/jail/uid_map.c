#include "jail/uid_map.h"

#include "base/fd.h"
#include "jail/mount/apply.h"
#include "jail/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above what distributions give to users, subordinate ranges and containers. A uid drawn at random
 * keeps sandboxes from sharing most per-user quotas; isolation does not rest on it. */
#define DEDICATED_FIRST 0x7C10C000U
#define DEDICATED_MASK 0xFFFFFU
/* For a container that was given 65536 ids and no more. */
#define DEDICATED_FALLBACK 65533U

/* What `id` stands for outside the user namespace that we are in, or -1 if it has no meaning. */
static int64_t id_outside(const struct buffer *map, uint32_t id)
{
    struct span line;
    for (struct span rest = buffer_span(map); span_split(&rest, '\n', &line);) {
        char *next;
        int64_t inside = strtoll(line.data, &next, 10), outside = strtoll(next, &next, 10);
        if (id >= inside && id - inside < strtoll(next, NULL, 10))
            return outside + id - inside;
    }
    return -1;
}

static bool is_usable(const struct buffer *uids, const struct buffer *gids, uint32_t id)
{
    return id_outside(uids, id) > 0 && id_outside(gids, id) > 0;
}

/* A kernel with no user namespaces has no maps, and the clone will say so. */
static int read_map(const char *path, struct buffer *map, struct error *err)
{
    if (file_read(AT_FDCWD, path, map, 64 * KIB) < 0 && errno != ENOENT)
        return fail(err, errno, "cannot read %s", path);
    return 0;
}

int uid_map_choose_user(struct sandbox_user *user, struct error *err)
{
    *user = (struct sandbox_user){.uid = geteuid(), .gid = getegid()};
    scoped_buffer uids = {0};
    scoped_buffer gids = {0};
    if (read_map("/proc/self/uid_map", &uids, err) < 0 ||
        (user->uid == 0 && read_map("/proc/self/gid_map", &gids, err) < 0))
        return -1;
    if (user->uid == 0) {
        uint32_t id;
        if (getrandom(&id, sizeof id, 0) < 0)
            return fail(err, errno, "cannot draw a uid");
        id = DEDICATED_FIRST + (id & DEDICATED_MASK);
        if (is_usable(&uids, &gids, id) || is_usable(&uids, &gids, id = DEDICATED_FALLBACK))
            *user = (struct sandbox_user){.uid = id, .gid = id, .is_dedicated = true};
    }
    if (id_outside(&uids, user->uid) == 0)
        return fail(err, 0,
                    "a sandbox never runs as the host's root, and this user namespace has no "
                    "other uid to give it; run Cloche as a normal user");
    return 0;
}

int uid_map_write(const struct sandbox_user *user, pid_t pid, uid_t uid, gid_t gid)
{
    scoped_string path = string_format("/proc/%d", pid);
    /* Root can make a file on an id-mapped mount only as some id, which here is nobody's. */
    scoped_string root =
        user->maps_root ? string_format("\n%u 0 1", DEDICATED_FIRST - 1) : string_copy("");
    scoped_string uid_map = string_format("%u %u 1%s", uid, user->uid, root);
    scoped_string gid_map = string_format("%u %u 1%s", gid, user->gid, root);
    scoped_fd dir = open(path, O_PATH | O_CLOEXEC);
    /* A normal user may map a group only after giving up setgroups. Root still needs that call. */
    if (dir < 0 || (!user->is_dedicated && file_write(dir, "setgroups", "deny") < 0))
        return -1;
    return file_write(dir, "uid_map", uid_map) < 0 ? -1 : file_write(dir, "gid_map", gid_map);
}

/* An id-mapped mount takes its mapping from a user namespace, and only a process can make one. */
static int open_user_namespace(const struct sandbox_user *user, const struct stat *owner)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd death_pipe = ends[1];
    scoped(process_kill_and_wait) struct process helper;
    if (process_clone(&helper, CLONE_NEWUSER) == 0) {
        process_keep_fds(&ends[0], 1);
        _exit(read(ends[0], &(char){0}, 1) < 0);
    }
    fd_close(&ends[0]);
    if (helper.pid < 0 || uid_map_write(user, helper.pid, owner->st_uid, owner->st_gid) < 0)
        return -1;
    scoped_string path = string_format("/proc/%d/ns/user", helper.pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int map_owner(const struct sandbox_user *user, int tree)
{
    struct stat owner;
    scoped_fd mapping = fstat(tree, &owner) < 0 ? -1 : fd_noted(open_user_namespace(user, &owner));
    return mapping < 0 ? -1 : mount_map_ids(tree, mapping);
}

int uid_map_open_binds(const struct sandbox_user *user, struct mount_plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->count && user->is_dedicated; i++) {
        struct mount_step *step = &plan->steps[i];
        if (!(step->flags & (STEP_ROOT_OPENS | STEP_PRIVATE)))
            continue;
        /* Where this fails, the sandbox opens it, and reads it with the rights that anyone has. */
        step->tree = fd_noted(mount_open_bind(step));
        bool mapped =
            step->tree >= 0 && step->flags & STEP_PRIVATE && map_owner(user, step->tree) == 0;
        if (!mapped && step->flags & STEP_WRITABLE)
            return fail(
                err, errno,
                "root can share %s for writing only through an id-mapped mount. Run "
                "Cloche as the folder's owner, or use a file system that has them (ext4, "
                "XFS, Btrfs; tmpfs since Linux 6.3) and keep CAP_SYS_ADMIN. The kernel said",
                step->source);
    }
    return 0;
}
