#include "backend/native/inspect.h"

#include "base/fd.h"
#include "base/walk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The standard three, and one to the engine. */
#define DESCRIPTORS 4

struct view {
    int dir;
    struct buffer status;
};

static void view_free(struct view *view)
{
    fd_close(&view->dir);
    buffer_free(&view->status);
}

static struct view view_of(pid_t pid)
{
    scoped_string path = string_format("/proc/%d", pid);
    struct view view = {.dir = open(path, O_PATH | O_CLOEXEC)};
    file_read(view.dir, "status", &view.status, MIB);
    return view;
}

/* The rest of the line of /proc/PID/status that has `key`, or nothing. */
static struct span field(const struct view *view, const char *key)
{
    const char *line = strstr(buffer_data(&view->status), key);
    line = line ? line + strlen(key) : "";
    return (struct span){line, strcspn(line, "\n")};
}

static bool are_same(struct span a, struct span b)
{
    return a.length && a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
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

int inspect_template(pid_t template, struct error *err)
{
    scoped(view_free) struct view view = view_of(template);
    scoped_buffer maps = {0};
    if (file_read(view.dir, "maps", &maps, 64 * MIB) < 0 || !maps.length)
        return fail(err, 0, "its memory cannot be inspected");
    /* One that is read-only could be made writable, unless its file is on a read-only mount. */
    if (strstr(buffer_data(&maps), " rw-s ") || strstr(buffer_data(&maps), " rwxs ") ||
        strstr(buffer_data(&maps), "(deleted)"))
        return fail(err, 0, "it has memory that its forks would share");
    return count_descriptors(template) == DESCRIPTORS ? 0 : fail(err, 0, "it has a file open");
}

static const char *find_difference(const struct view *fork, const struct view *guest)
{
    static const char *const keys[] = {
        "\nUid:",    "\nGid:",    "\nGroups:",  "\nCapInh:",     "\nCapPrm:",          "\nCapEff:",
        "\nCapBnd:", "\nCapAmb:", "\nSeccomp:", "\nNoNewPrivs:", "\nSeccomp_filters:",
    };
    static const char *const links[] = {"ns/user", "ns/mnt", "ns/pid",    "ns/net",
                                        "ns/ipc",  "ns/uts", "ns/cgroup", "root"};
    static const char *const files[] = {"cgroup", "limits"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        if (!are_same(field(fork, keys[i]), field(guest, keys[i])))
            return keys[i] + 1;
    }
    for (size_t i = 0; i < COUNT(links); i++) {
        struct stat a, b;
        if (fstatat(fork->dir, links[i], &a, 0) < 0 || fstatat(guest->dir, links[i], &b, 0) < 0 ||
            a.st_dev != b.st_dev || a.st_ino != b.st_ino)
            return links[i];
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        scoped_buffer a = {0};
        scoped_buffer b = {0};
        file_read(fork->dir, files[i], &a, MIB);
        file_read(guest->dir, files[i], &b, MIB);
        if (!are_same(buffer_span(&a), buffer_span(&b)))
            return files[i];
    }
    return NULL;
}

pid_t inspect_fork(pid_t fork, pid_t guest, struct error *err)
{
    scoped(view_free) struct view of_fork = view_of(fork);
    scoped(view_free) struct view of_guest = view_of(guest);
    const char *difference = find_difference(&of_fork, &of_guest);
    if (difference)
        return fail(err, 0, "its fork differs from the guest in %s", difference);
    struct span pids = field(&of_fork, "\nNSpid:");
    const char *innermost = memrchr(pids.data, '\t', pids.length);
    if (!innermost || strtol(field(&of_fork, "\nPPid:").data, NULL, 10) != guest)
        return fail(err, 0, "its fork is not the guest's child");
    return (pid_t)strtol(innermost, NULL, 10);
}
