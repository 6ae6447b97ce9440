#include "jail/forkserver/verify.h"

#include "base/fd.h"
#include "os/walk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The standard three, and one to the engine. */
#define DESCRIPTORS 4

static const char *const namespaces[NAMESPACE_KINDS] = {"ns/user", "ns/mnt", "ns/pid",   "ns/net",
                                                        "ns/ipc",  "ns/uts", "ns/cgroup"};

struct proc_view {
    int dir;
    struct buffer status;
};

static void proc_view_free(struct proc_view *view)
{
    fd_close(&view->dir);
    buffer_free(&view->status);
}

static struct proc_view proc_view_open(pid_t pid)
{
    scoped_string path = string_format("/proc/%d", pid);
    struct proc_view view = {.dir = open(path, O_PATH | O_CLOEXEC)};
    file_read(view.dir, "status", &view.status, MIB);
    return view;
}

/* The rest of the line of /proc/PID/status that has `key`, or nothing. */
static struct span field(const struct proc_view *view, const char *key)
{
    const char *line = strstr(buffer_data(&view->status), key);
    line = line ? line + strlen(key) : "";
    return (struct span){line, strcspn(line, "\n")};
}

static long number_in(const struct proc_view *view, const char *key)
{
    return strtol(field(view, key).data, NULL, 10);
}

static int read_confinement(const struct proc_view *view, struct confinement *confinement)
{
    for (size_t i = 0; i < NAMESPACE_KINDS; i++) {
        struct stat status;
        if (fstatat(view->dir, namespaces[i], &status, 0) < 0)
            return -1;
        confinement->namespaces[i] = status.st_ino;
    }
    confinement->filters = number_in(view, "\nSeccomp_filters:");
    return 0;
}

static int count_entry(const struct walk_entry *entry, void *count, struct error *err)
{
    ++*(size_t *)count;
    return WALK_SKIP;
}

static size_t count_descriptors(pid_t pid)
{
    scoped_string path = string_format("/proc/%d/fd", pid);
    size_t count = 0;
    struct error unused;
    walk_tree(path, count_entry, &count, &unused);
    return count;
}

int verify_template_state(pid_t template, struct confinement *confinement, struct error *err)
{
    scoped(proc_view_free) struct proc_view view = proc_view_open(template);
    scoped_buffer maps = {0};
    if (read_confinement(&view, confinement) < 0 ||
        file_read(view.dir, "smaps", &maps, 64 * MIB) < 0 || !maps.length)
        return fail(err, 0, "it cannot be inspected");
    /* The flag marks a shared mapping that is writable, or that mprotect could make so. */
    if (strstr(buffer_data(&maps), " sh ") || strstr(buffer_data(&maps), "(deleted)"))
        return fail(err, 0, "it has memory that its forks would share");
    return count_descriptors(template) == DESCRIPTORS ? 0 : fail(err, 0, "it has a file open");
}

static bool is_in_cgroup(const struct proc_view *view, const struct cgroup *cgroup)
{
    scoped_buffer membership = {0};
    file_read(view->dir, "cgroup", &membership, MIB);
    for (size_t i = 0; i < cgroup->count; i++) {
        if (!strstr(buffer_data(&membership), cgroup->members[i].name.text))
            return false;
    }
    return true;
}

static const char *find_missing_layer(const struct proc_view *fork,
                                      const struct confinement *template)
{
    static const char *const sets[] = {
        "\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:", "\nCapAmb:"};
    for (size_t i = 0; i < COUNT(sets); i++) {
        if (!span_equals(field(fork, sets[i]), "\t0000000000000000"))
            return "capabilities";
    }
    struct confinement own;
    if (read_confinement(fork, &own) < 0)
        return "namespaces";
    for (size_t i = 0; i < NAMESPACE_KINDS; i++) {
        if (own.namespaces[i] == template->namespaces[i])
            return namespaces[i];
    }
    bool is_filtered = own.filters > template->filters && number_in(fork, "\nNoNewPrivs:") == 1;
    return is_filtered ? NULL : "seccomp";
}

pid_t verify_fork_confinement(pid_t fork, pid_t guest, const struct confinement *template,
                              const struct cgroup *cgroup, struct error *err)
{
    scoped(proc_view_free) struct proc_view view = proc_view_open(fork);
    struct span pids = field(&view, "\nNSpid:");
    const char *innermost = memrchr(pids.data, '\t', pids.length);
    if (!innermost || number_in(&view, "\nPPid:") != guest)
        return fail(err, 0, "its fork is not the guest's child");
    const char *missing = !is_in_cgroup(&view, cgroup) ? "cgroups"
                          : count_descriptors(fork) != DESCRIPTORS
                              ? "descriptors"
                              : find_missing_layer(&view, template);
    if (missing)
        return fail(err, 0, "its fork is not confined: see its %s", missing);
    return (pid_t)strtol(innermost, NULL, 10);
}
