/* Finds where this process may make cgroups, and on version 2 makes such a cgroup ready. */
#include "jail/cgroup/cgroup.h"

#include "base/fd.h"
#include "base/path.h"
#include "os/command.h"
#include "os/mountinfo.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define LEAF "cloche.leaf"
#define LEAF_WAIT_MS 2000
/* A busy systemd is waited for, or load would cost a sandbox its cgroup. */
#define SCOPE_WAIT_MS 60000

static const struct {
    const char *name;
    enum controller bit;
} controllers[] = {
    {"memory", CONTROLLER_MEMORY},
    {"cpu", CONTROLLER_CPU},
    {"pids", CONTROLLER_PIDS},
    {"cpuacct", CONTROLLER_CPU_TIME},
};

/* The controllers that a list names, between commas or spaces. */
static unsigned parse_controllers(struct span list)
{
    scoped_string names = span_copy(list);
    unsigned found = 0;
    char *state;
    for (char *name = strtok_r(names, ", \n", &state); name; name = strtok_r(NULL, ", \n", &state))
        for (size_t i = 0; i < COUNT(controllers); i++)
            found |= strcmp(name, controllers[i].name) == 0 ? controllers[i].bit : 0;
    return found;
}

/* Whether a mount is the hierarchy of `wanted`, where 0 stands for version 2. */
static bool is_hierarchy(const struct mount_entry *mount, unsigned wanted)
{
    if (!wanted)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 &&
           parse_controllers(span_of(mount->options)) == wanted;
}

/* Where a cgroup is in the file system. A container may have only a part of the tree mounted. */
static char *locate(const struct mountinfo *mounts, unsigned wanted, const char *cgroup)
{
    char *path = NULL;
    for (size_t i = mounts->count; i-- && !path;) {
        if (is_hierarchy(&mounts->items[i], wanted) && !strstr(cgroup, "/.."))
            path = mountinfo_show(&mounts->items[i], cgroup);
    }
    return path;
}

static int open_if_allowed(const char *path, int use)
{
    if (!path || faccessat(AT_FDCWD, path, use, AT_EACCESS) < 0)
        return -1;
    return fd_noted(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static void add_parent(struct cgroup_parents *parents, struct cgroup_parent parent)
{
    if (parent.dir >= 0 && parent.controllers && parents->count < CGROUP_HIERARCHIES_MAX)
        parents->items[parents->count++] = parent;
    else
        fd_close(&parent.dir);
}

/* Of the text of a /proc/PID/cgroup: adds the cgroups of version 1 that allow `use`, unless
 * `parents` is NULL. Returns the path of that of version 2, unless it is version 1 that controls
 * memory. */
static char *parse_membership(struct span membership, int use, struct cgroup_parents *parents)
{
    scoped_mountinfo mounts = {0};
    mountinfo_read(&mounts);
    char *unified = NULL;
    unsigned in_v1 = 0;
    struct span line, id, names;
    for (struct span rest = membership; span_split(&rest, '\n', &line);) {
        if (!span_split(&line, ':', &id) || !span_split(&line, ':', &names))
            continue;
        scoped_string cgroup = span_copy(line);
        unsigned found = parse_controllers(names);
        in_v1 |= found;
        if (span_equals(id, "0")) {
            string_replace(&unified, locate(&mounts, 0, cgroup));
        } else if (found && parents) {
            scoped_string path = locate(&mounts, found, cgroup);
            add_parent(parents,
                       (struct cgroup_parent){open_if_allowed(path, use), &cgroup_v1, found});
        }
    }
    if (in_v1 & CONTROLLER_MEMORY)
        string_replace(&unified, NULL);
    return unified;
}

static char *read_membership(struct cgroup_parents *parents)
{
    scoped_buffer membership = {0};
    file_read(AT_FDCWD, "/proc/self/cgroup", &membership, MIB);
    return parse_membership(buffer_span(&membership), W_OK, parents);
}

void cgroup_parents_of(struct cgroup_parents *parents, pid_t pid, const char *name)
{
    scoped_string path = string_format("/proc/%d/cgroup", pid);
    scoped_buffer membership = {0};
    *parents = (struct cgroup_parents){0};
    if (file_read(AT_FDCWD, path, &membership, MIB) < 0 || !strstr(buffer_data(&membership), name))
        return;
    scoped_string unified = parse_membership(buffer_span(&membership), R_OK, parents);
    add_parent(parents, (struct cgroup_parent){open_if_allowed(unified, R_OK), &cgroup_v2,
                                               CONTROLLER_MEMORY | CONTROLLER_CPU_TIME});
}

static bool under_systemd(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* Being able to write a cgroup is not enough where systemd runs: it must have handed it over. */
static bool is_delegated(int dir)
{
    struct stat own, parent;
    char mark;
    if (!under_systemd() || fgetxattr(dir, "user.delegate", &mark, 1) == 1 ||
        fgetxattr(dir, "trusted.delegate", &mark, 1) == 1)
        return true;
    return fstat(dir, &own) == 0 && fstatat(dir, "..", &parent, 0) == 0 &&
           own.st_uid != parent.st_uid;
}

/* Returns whether trying again could leave fewer behind. */
static bool move_processes_to_leaf(int dir)
{
    mkdirat(dir, LEAF, 0755);
    scoped_buffer processes = {0};
    if (file_read(dir, "cgroup.procs", &processes, 16 * MIB) < 0)
        return false;
    struct span line;
    for (struct span rest = buffer_span(&processes); span_split(&rest, '\n', &line);) {
        scoped_string pid = span_copy(line);
        bool is_foreign = span_equals(line, "0"); /* in another pid namespace */
        if (is_foreign || (file_write(dir, LEAF "/cgroup.procs", pid) < 0 && errno != ESRCH))
            return false;
    }
    return true;
}

/* Only the top cgroup can both hold processes and give controllers to its children. */
static void enable_controllers(int dir, unsigned wanted)
{
    scoped_buffer request = {0};
    for (size_t i = 0; i < COUNT(controllers); i++) {
        if (wanted & controllers[i].bit)
            buffer_add_format(&request, "+%s ", controllers[i].name);
    }
    bool is_top = faccessat(dir, "cgroup.type", F_OK, 0) < 0;
    /* A process in it may fork meanwhile, and one that is exiting stays where it is until it is
     * done. */
    for (int waited_ms = 0; waited_ms < LEAF_WAIT_MS; waited_ms++, usleep(1000)) {
        if (!is_top && !move_processes_to_leaf(dir))
            return;
        if (file_write(dir, "cgroup.subtree_control", buffer_data(&request)) == 0 || errno != EBUSY)
            return;
    }
}

static unsigned read_controllers(int dir, const char *name)
{
    scoped_buffer list = {0};
    file_read(dir, name, &list, 4 * KIB);
    return parse_controllers(buffer_span(&list));
}

static bool add_unified_parent(struct cgroup_parents *parents, int dir)
{
    unsigned offered = read_controllers(dir, "cgroup.controllers");
    unsigned lacking = offered & ~read_controllers(dir, "cgroup.subtree_control");
    if (lacking)
        enable_controllers(dir, lacking);
    unsigned enabled = read_controllers(dir, "cgroup.subtree_control");
    add_parent(parents, (struct cgroup_parent){dir, &cgroup_v2,
                                               enabled ? enabled | CONTROLLER_CPU_TIME : 0});
    return enabled;
}

static bool use_own_cgroup(struct cgroup_parents *parents, const char *own)
{
    /* If an earlier engine moved us to its leaf, the parent is the cgroup that we were in. */
    bool in_leaf = strcmp(strrchr(own, '/') + 1, LEAF) == 0;
    scoped_string path = in_leaf ? path_parent(own) : string_copy(own);
    scoped_fd dir = open_if_allowed(path, W_OK);
    return dir >= 0 && (in_leaf || is_delegated(dir)) && add_unified_parent(parents, fd_take(&dir));
}

/* MCP clients and cron drop the variables that name the user's bus, and su leaves another's. */
static char *bus_option(void)
{
    if (geteuid() == 0)
        return string_copy("--system");
    scoped_string usual = string_format("/run/user/%u/bus", geteuid());
    return access(usual, F_OK) == 0 ? string_format("--address=unix:path=%s", usual)
                                    : string_copy("--user");
}

/* What `systemd-run --scope -p Delegate=yes` asks for, but for a process that already runs. */
static bool request_scope(char *unit)
{
    scoped_string pid = string_format("%d", getpid());
    scoped_string bus = bus_option();
    /* A folder on PATH may be in a workspace, where an earlier program has put a busctl. */
    char *busctl = access("/usr/bin/busctl", X_OK) == 0 ? "/usr/bin/busctl" : "busctl";
    // clang-format off
    char *argv[] = {
        busctl, bus, "--timeout=60", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "3",
        "PIDs", "au", "1", pid,
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    // clang-format on
    scoped_buffer output = {0};
    struct error unused;
    return command_feed(argv, span_of(""), SCOPE_WAIT_MS, &output, &unused) == 0;
}

static void use_new_scope(struct cgroup_parents *parents)
{
    scoped_string unit = string_format("cloche-%d-%ld.scope", getpid(), time(NULL));
    if (!request_scope(unit))
        return;
    /* systemd answers first, and moves us when it gets to the job. */
    for (int waited_ms = 0; waited_ms < SCOPE_WAIT_MS; waited_ms++, usleep(1000)) {
        scoped_string own = read_membership(NULL);
        if (own && strstr(own, unit)) {
            add_unified_parent(parents, open_if_allowed(own, W_OK));
            return;
        }
    }
}

void cgroup_parents_find(struct cgroup_parents *parents)
{
    *parents = (struct cgroup_parents){0};
    scoped_string unified = read_membership(parents);
    if (unified && !use_own_cgroup(parents, unified) && under_systemd())
        use_new_scope(parents);
}

void cgroup_parents_free(struct cgroup_parents *parents)
{
    while (parents->count)
        fd_close(&parents->items[--parents->count].dir);
}

const char *cgroup_parents_layer(const struct cgroup_parents *parents, enum controller controller)
{
    for (size_t i = 0; i < parents->count; i++) {
        if (parents->items[i].controllers & controller)
            return parents->items[i].version->layer;
    }
    return NULL;
}
