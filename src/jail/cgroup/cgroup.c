#include "jail/cgroup/cgroup.h"

#include "base/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PATTERN "cloche-[0-9a-f]???????????????"
#define CPU_PERIOD_US 100000
#define CREATE_TRIES 8
#define REMOVE_TRIES 1000

int cgroup_set(int dir, const char *name, uint64_t value, struct error *err)
{
    scoped_string text = string_format("%" PRIu64, value);
    if (file_write(dir, name, text) < 0)
        return fail(err, errno, "cannot set the cgroup's %s to %s", name, text);
    return 0;
}

/* The lock dies with its engine, so a cgroup that can be locked is nobody's. */
static int lock(int home, const char *name)
{
    scoped_fd dir = openat(home, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 ? -1 : fd_take(&dir);
}

static void sweep_home(int home)
{
    struct dirent **entries;
    int count = scandirat(home, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        scoped_fd dir = fnmatch(NAME_PATTERN, name, 0) == 0 ? lock(home, name) : -1;
        if (dir >= 0)
            unlinkat(home, name, AT_REMOVEDIR);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

void cgroup_sweep(const struct cgroup_parents *homes)
{
    for (size_t i = 0; i < homes->count; i++)
        sweep_home(homes->items[i].dir);
}

/* Another engine's sweep can take a cgroup between its making and its locking. Then try anew. */
static int add_place(struct cgroup *cgroup, const struct cgroup_parent *home, int *entry,
                     struct error *err)
{
    struct id *name = &cgroup->places[cgroup->count].name;
    for (int tries = 0; tries < CREATE_TRIES; tries++) {
        *name = id_new("cloche");
        if (mkdirat(home->dir, name->text, 0755) < 0)
            break;
        scoped_fd dir = lock(home->dir, name->text);
        *entry = dir < 0 ? -1 : openat(dir, home->version->entry, O_WRONLY | O_CLOEXEC);
        if (*entry >= 0) {
            cgroup->places[cgroup->count++].dir = fd_take(&dir);
            return 0;
        }
        int errnum = errno;
        unlinkat(home->dir, name->text, AT_REMOVEDIR);
        errno = errnum;
    }
    return fail(err, errno, "cannot make a cgroup");
}

static int set_limits(int dir, const struct cgroup_parent *home, const struct sandbox_spec *spec,
                      struct error *err)
{
    uint64_t quota_us = (uint64_t)(spec->cpu_cores * CPU_PERIOD_US);
    if (home->controllers & CONTROLLER_MEMORY &&
        home->version->limit_memory(dir, spec->memory_bytes, err) < 0)
        return -1;
    if (home->controllers & CONTROLLER_CPU &&
        home->version->limit_cpu(dir, quota_us, CPU_PERIOD_US, err) < 0)
        return -1;
    /* One more, for the guest. */
    return home->controllers & CONTROLLER_PIDS ? cgroup_set(dir, "pids.max", spec->pids + 1, err)
                                               : 0;
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_parents *homes,
                  const struct sandbox_spec *spec, int *entries, struct error *err)
{
    *cgroup = (struct cgroup){.homes = homes};
    for (size_t i = 0; i < homes->count; i++) {
        if (add_place(cgroup, &homes->items[i], &entries[i], err) < 0 ||
            set_limits(cgroup->places[i].dir, &homes->items[i], spec, err) < 0)
            return -1;
    }
    return 0;
}

void cgroup_measure(const struct cgroup *cgroup, struct usage *usage)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        const struct cgroup_parent *home = &cgroup->homes->items[i];
        int dir = cgroup->places[i].dir;
        uint64_t tasks;
        if (home->controllers & CONTROLLER_MEMORY)
            home->version->measure_memory(dir, usage);
        if (home->controllers & CONTROLLER_CPU_TIME)
            home->version->measure_cpu(dir, usage);
        if (home->controllers & CONTROLLER_PIDS &&
            file_read_number(dir, "pids.events", "max ", &usage->pids_limit_hits) == 0 &&
            file_read_number(dir, "pids.current", "", &tasks) == 0)
            usage->processes = tasks - (tasks > 0); /* less the guest */
    }
}

void cgroup_remove(struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        /* A process that has been reaped can count as a resident for a moment more. */
        for (int tries = 0; tries < REMOVE_TRIES; tries++, usleep(1000)) {
            int home = cgroup->homes->items[i].dir;
            if (unlinkat(home, cgroup->places[i].name.text, AT_REMOVEDIR) == 0 || errno != EBUSY)
                break;
        }
        fd_close(&cgroup->places[i].dir);
    }
    cgroup->count = 0;
}
