#include "guest/files.h"

#include "base/fd.h"
#include "os/walk.h"
#include "wire/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define VISITS_MAX 200000
/* The host gives up on a guest that takes long to end a turn, and the variables would go too. */
#define SEARCH_SECONDS_MAX 2
#define VISITS_PER_CLOCK_CHECK 256
#define NAMES_MAX MIB
#define LISTING_MAX (8 * MIB)

struct search {
    struct timespec mark, deadline;
    struct buffer *names;
    size_t visits, changes;
};

static bool is_own_binary(const struct stat *file)
{
    struct stat own;
    return stat("/proc/self/exe", &own) == 0 && own.st_dev == file->st_dev &&
           own.st_ino == file->st_ino;
}

static int open_regular(const char *path, int flags)
{
    scoped_fd fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    struct stat status;
    struct statfs system;
    if (fd < 0 || fstat(fd, &status) < 0 || fstatfs(fd, &system) < 0)
        return -1;
    /* Through /proc/self we would reach what the program cannot: our memory and our binary. */
    bool is_ours = system.f_type == PROC_SUPER_MAGIC || is_own_binary(&status);
    errno = S_ISDIR(status.st_mode) ? EISDIR : ENXIO;
    return S_ISREG(status.st_mode) && !is_ours ? fd_take(&fd) : -1;
}

int files_open(const char *path)
{
    return open_regular(path, O_RDONLY);
}

int files_create(const char *path)
{
    scoped_string folder = string_copy(path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return open_regular(path, O_WRONLY | O_CREAT | O_TRUNC);
}

static int list_name(const struct walk_entry *entry, void *names, struct error *err)
{
    buffer_add(names, (struct span){entry->path, strlen(entry->path) + 1});
    return ((struct buffer *)names)->length > LISTING_MAX ? -1 : WALK_SKIP;
}

static int list_file(const struct walk_entry *entry, void *names, struct error *err)
{
    return entry->type == DT_DIR ? 0 : list_name(entry, names, err);
}

int files_list(const char *folder, bool at_any_depth, struct buffer *names)
{
    scoped_string real = realpath(folder, NULL);
    scoped_fd readable = real ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct error unused;
    if (readable < 0)
        return errno;
    return walk_tree(real, at_any_depth ? list_file : list_name, names, &unused) < 0 ? E2BIG : 0;
}

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

static int stop_at_once(const struct walk_entry *entry, void *context, struct error *err)
{
    return -1;
}

struct timespec files_mark(void)
{
    struct error unused;
    struct timespec mark = {0}, tick;
    if (walk_tree(GUEST_WORKSPACE, stop_at_once, NULL, &unused) == 0)
        return mark; /* all that an empty workspace comes to hold is new */
    /* Files are stamped by a clock that moves in ticks. Wait for it to pass the mark. */
    clock_gettime(CLOCK_REALTIME, &mark);
    for (int tries = 0; tries < 100; tries++, usleep(250)) {
        clock_gettime(CLOCK_REALTIME_COARSE, &tick);
        if (!is_before(tick, mark))
            break;
    }
    return mark;
}

static bool is_over_limit(const struct search *search)
{
    struct timespec now = {0};
    if (search->visits % VISITS_PER_CLOCK_CHECK == 0)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return search->visits > VISITS_MAX || is_before(search->deadline, now);
}

static int note_change(const struct walk_entry *entry, void *context, struct error *err)
{
    struct search *search = context;
    struct statx status;
    search->visits++;
    if (is_over_limit(search))
        return -1;
    if (statx(entry->dir, entry->name, AT_SYMLINK_NOFOLLOW, STATX_CTIME, &status) < 0 ||
        status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return WALK_SKIP;
    struct timespec changed = {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec};
    if (entry->type == DT_DIR || is_before(changed, search->mark))
        return 0;
    if (++search->changes > CHANGES_MAX || search->names->length > NAMES_MAX)
        return -1;
    buffer_add(search->names, (struct span){entry->path, strlen(entry->path) + 1});
    return 0;
}

int files_list_changes(struct timespec mark, struct buffer *names)
{
    struct error unused;
    struct search search = {.mark = mark, .names = names};
    clock_gettime(CLOCK_MONOTONIC, &search.deadline);
    search.deadline.tv_sec += SEARCH_SECONDS_MAX;
    return walk_tree(GUEST_WORKSPACE, note_change, &search, &unused) < 0 ? E2BIG : 0;
}
