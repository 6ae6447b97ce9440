#include "guest/setup/setup.h"

#include "base/fd.h"
#include "guest/setup/workspace_copy.h"
#include "os/capabilities.h"
#include "os/command.h"
#include "os/locked_file.h"
#include "wire/handshake.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534

struct settling {
    struct buffer greeting;
    struct usage_reporter *meter;
    struct error *err;
};

#define greet(settling, ...) \
    (buffer_add_format(&(settling)->greeting, __VA_ARGS__), \
     buffer_add_byte(&(settling)->greeting, 0))

static int require_file(struct settling *settling, const char *path)
{
    return access(path, F_OK) == 0 ? 0 : fail(settling->err, errno, "cannot find %s", path);
}

static int tell_of_file(struct settling *settling, const char *path)
{
    struct stat file = {0};
    stat(path, &file);
    greet(settling, SETUP_STAT "=%ju %jd", (uintmax_t)file.st_ino,
          (intmax_t)file.st_ctim.tv_sec * 1000000000 + file.st_ctim.tv_nsec);
    return 0;
}

static int find_python(struct settling *settling, const char *name)
{
    setenv("PATH", GUEST_SYSTEM_PATH, 0);
    scoped_string path = name[0] == '/' ? string_copy(name) : command_find(name);
    if (path && access(path, X_OK) == 0)
        greet(settling, SETUP_PYTHON "=%s", path);
    return 0;
}

static int make_folder(struct settling *settling, const char *path)
{
    return mkdir(path, 0755) == 0 ? 0 : fail(settling->err, errno, "cannot make %s", path);
}

static int make_link(struct settling *settling, const char *description)
{
    const char *arrow = strstr(description, " -> ");
    scoped_string path = span_copy((struct span){description, (size_t)(arrow - description)});
    if (file_make_folder(path) < 0 ||
        (symlink(arrow + strlen(" -> "), path) < 0 && errno != EEXIST))
        return fail(settling->err, errno, "cannot make the link %s", path);
    return 0;
}

static int copy_seed(struct settling *settling, const char *folder)
{
    return workspace_copy(folder, settling->err);
}

static int start_meter(struct settling *settling, const char *pids_limit)
{
    if (usage_reporter_start(settling->meter, strtoull(pids_limit, NULL, 10)) < 0)
        return fail(settling->err, errno, "cannot make a timer");
    return 0;
}

static int use_cgroup(struct settling *settling, const char *path)
{
    greet(settling, SETUP_CGROUP "=%d", usage_reporter_use_cgroup(settling->meter, path));
    return 0;
}

/* gVisor without root shows the caller's files as root's, so only root could write them. */
static int become_user(struct settling *settling, const char *id)
{
    scoped_string uids = string_format("%s %u 1", id, geteuid());
    scoped_string gids = string_format("%s %u 1", id, getegid());
    if (chown("/dev", NOBODY, NOBODY) < 0) /* or the user would own it, and could write there */
        return fail(settling->err, errno, "cannot give /dev away");
    if (unshare(CLONE_NEWUSER) < 0)
        return fail(settling->err, errno, "cannot make a user namespace");
    file_write(AT_FDCWD, "/proc/self/setgroups", "deny"); /* where there is such a file */
    if (file_write(AT_FDCWD, "/proc/self/uid_map", uids) < 0 ||
        file_write(AT_FDCWD, "/proc/self/gid_map", gids) < 0 || capabilities_drop() < 0)
        return fail(settling->err, errno, "cannot become the user %s", id);
    return 0;
}

static int load_filter(struct settling *settling, const char *path)
{
    scoped_buffer code = {0};
    if (file_read(AT_FDCWD, path, &code, BPF_MAXINSNS * sizeof(struct sock_filter)) < 0)
        return fail(settling->err, errno, "cannot read %s", path);
    struct sock_fprog filter = {(unsigned short)(code.length / sizeof(struct sock_filter)),
                                (void *)buffer_data(&code)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_SECCOMP, (unsigned long)SECCOMP_MODE_FILTER, &filter, 0UL, 0UL) < 0)
        return fail(settling->err, errno, "cannot load the seccomp filter");
    return 0;
}

static int do_errand(struct settling *settling, const char *errand)
{
    static const struct {
        const char *name;
        int (*act)(struct settling *settling, const char *value);
    } setup_steps[] = {
        {SETUP_REQUIRE, require_file}, {SETUP_STAT, tell_of_file}, {SETUP_PYTHON, find_python},
        {SETUP_FOLDER, make_folder},   {SETUP_LINK, make_link},    {SETUP_SEED, copy_seed},
        {SETUP_METER, start_meter},    {SETUP_CGROUP, use_cgroup}, {SETUP_USER, become_user},
        {SETUP_FILTER, load_filter},
    };
    struct span value = span_of(errand), name = {0};
    span_split(&value, '=', &name);
    for (size_t i = 0; i < COUNT(setup_steps); i++) {
        if (span_equals(name, setup_steps[i].name))
            return setup_steps[i].act(settling, value.data);
    }
    return fail(settling->err, 0, "unknown errand %s", errand);
}

int setup_run(char **setup_steps, struct usage_reporter *meter, struct error *err)
{
    struct settling settling = {.meter = meter, .err = err};
    int status = 0;
    greet(&settling, HANDSHAKE_UID "=%u %u", geteuid(), getegid());
    if (statx(AT_FDCWD, "/", AT_NO_AUTOMOUNT, 0, &(struct statx){0}) < 0 && errno == EINVAL)
        greet(&settling, HANDSHAKE_OLD_STATX "=");
    while (*setup_steps && status == 0)
        status = do_errand(&settling, *setup_steps++);
    if (status < 0)
        greet(&settling, HANDSHAKE_ERROR "=%s", err->message);
    buffer_add_byte(&settling.greeting, 0);
    if (fd_write_all(STDOUT_FILENO, buffer_span(&settling.greeting)) < 0)
        status = fail(err, errno, "cannot write to the engine");
    buffer_free(&settling.greeting);
    return status;
}
