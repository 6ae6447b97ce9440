#include "backend/docker/binds.h"

#include "backend/handshake.h"
#include "base/path.h"
#include "jail/mount/bind_mounts.h"
#include "os/mountinfo.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The flag is a record of CSV. */
static void add_field(struct buffer *flag, const char *key, const char *value)
{
    buffer_add_format(flag, ",\"%s=", key);
    for (; *value; value++) {
        if (*value == '"')
            buffer_add_byte(flag, '"');
        buffer_add_byte(flag, *value);
    }
    buffer_add_byte(flag, '"');
}

char *binds_flag(const char *settings, const char *source, const char *destination)
{
    scoped_buffer flag = {0};
    buffer_add_format(&flag, "--mount=%s", settings);
    if (source)
        add_field(&flag, "src", source);
    add_field(&flag, "dst", destination);
    return span_copy(buffer_span(&flag));
}

/* Before version 25, Docker makes only the top of a mount read-only. */
static int refuse_inner_mounts(const char *folder, struct error *err)
{
    scoped_mountinfo mounts = {0};
    if (mountinfo_read(&mounts) < 0)
        return fail(err, errno, "cannot list the mounts within %s", folder);
    for (size_t i = 0; i < mounts.count; i++) {
        const char *point = mounts.items[i].point;
        if (path_within(point, folder) && strcmp(point, folder) != 0)
            return fail_config(err, 0,
                               "cannot mount %s: Docker would leave the mount %s within it "
                               "writable",
                               folder, point);
    }
    return 0;
}

/* Where `path` is on the host, if it is within a mount before `end`; else NULL. For free(). */
static char *path_on_host(const struct mount_plan *plan, const struct mount_step *end,
                          const char *path)
{
    for (const struct mount_step *outer = end; outer != plan->steps;) {
        outer--;
        if (outer->kind == STEP_BIND && path_within(path, outer->path))
            return string_format("%s%s", outer->source, path + strlen(outer->path));
    }
    return NULL;
}

/* The daemon would make a missing mount point in the caller's folder, as root. */
static int require_mount_point(const struct mount_plan *plan, const struct mount_step *end,
                               const char *path, struct error *err)
{
    scoped_string host_path = path_on_host(plan, end, path);
    scoped_string real = host_path ? realpath(host_path, NULL) : NULL;
    if (host_path && (!real || strcmp(real, host_path) != 0))
        return fail_config(err, 0,
                           "cannot mount %s: it is inside another mount, where Cloche "
                           "creates nothing and follows no link; make that path on the host first, "
                           "or choose another",
                           path);
    return 0;
}

/* runsc cannot mount over a socket or FIFO, and passes none on unless it is told to. */
static void add_mask(const struct mount_plan *plan, const struct mount_step *step,
                     bool under_gvisor, struct strings *flags)
{
    scoped_string host_path = path_on_host(plan, step, step->path);
    struct stat status;
    if (host_path && lstat(host_path, &status) == 0 && S_ISDIR(status.st_mode))
        strings_add(flags, binds_flag("type=tmpfs,readonly", NULL, step->path));
    else if (!under_gvisor)
        strings_add(flags, binds_flag("type=bind,readonly", "/dev/null", step->path));
}

/* `*source` gets the path that the daemon is given. */
static int add_bind(struct binds *binds, const struct mount_step *step, char **source,
                    struct strings *flags, struct error *err)
{
    bool writable = step->flags & STEP_WRITABLE;
    if (require_mount_point(&binds->plan, step, step->path, err) < 0 ||
        (!writable && step->tree < 0 && refuse_inner_mounts(step->source, err) < 0))
        return -1;
    string_replace(source, step->tree < 0 ? string_copy(step->source)
                                          : idmap_mounts_add(&binds->idmapped, step->tree, err));
    if (!*source)
        return -1;
    strings_add(flags,
                binds_flag(writable ? "type=bind" : "type=bind,readonly", *source, step->path));
    return 0;
}

/* It becomes a bind of a part of `outer`, and is checked as any other. */
static int add_read_only(struct mount_step *step, const struct mount_step *outer,
                         const char *outer_source, struct stat *status, struct strings *flags,
                         struct error *err)
{
    const char *rest = step->path + strlen(outer->path);
    ino_t inode = strtoull(step->source, NULL, 10);
    scoped_string source = string_format("%s%s", outer_source, rest);
    step->kind = STEP_BIND;
    string_replace(&step->source, string_format("%s%s", outer->source, rest));
    if (lstat(step->source, status) < 0 || status->st_ino != inode)
        return fail(err, ESTALE, "cannot mount %s", step->source);
    strings_add(flags, binds_flag("type=bind,readonly", source, step->path));
    return 0;
}

static bool is_mounted_over(const struct mount_plan *plan, const struct mount_step *mask)
{
    for (const struct mount_step *later = mask + 1; later < plan->steps + plan->count; later++) {
        if (later->kind == STEP_BIND && path_within(mask->path, later->path))
            return true;
    }
    return false;
}

int binds_make(struct binds *binds, const struct sandbox_spec *spec,
               const struct sandbox_user *user, struct shared_folder **folders,
               struct strings *flags, struct strings *setup_steps, struct error *err)
{
    struct mount_plan *plan = &binds->plan;
    if (bind_mounts_plan(plan, spec, folders, err) < 0 || uid_map_open_binds(user, plan, err) < 0)
        return -1;
    binds->before = memory_resize(NULL, plan->count + 1, sizeof *binds->before);
    struct stat *before = binds->before;
    const struct mount_step *outer = plan->steps;
    scoped_string outer_source = NULL;
    for (struct mount_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (step->kind == STEP_BIND) {
            if (stat(step->source, before++) < 0)
                return fail_config(err, errno, "cannot mount %s", step->source);
            if (add_bind(binds, outer = step, &outer_source, flags, err) < 0)
                return -1;
        } else if (is_mounted_over(plan, step)) {
            continue;
        } else if (step->kind == STEP_HIDE) {
            add_mask(plan, step, spec->under_gvisor, flags);
        } else if (add_read_only(step, outer, outer_source, before++, flags, err) < 0) {
            return -1;
        }
        if (step->kind == STEP_BIND)
            strings_add_format(setup_steps, SETUP_STAT "=%s", step->path);
    }
    return 0;
}

int binds_check_volumes(const struct binds *binds, const struct strings *volumes, struct error *err)
{
    const struct mount_plan *plan = &binds->plan;
    for (size_t i = 0; plan->count && i < volumes->count; i++) {
        if (require_mount_point(plan, plan->steps + plan->count, volumes->items[i], err) < 0)
            return fail_within(err, "the image's VOLUME");
    }
    return 0;
}

static long long changed_ns(const struct stat *status)
{
    return status->st_ctim.tv_sec * 1000000000LL + status->st_ctim.tv_nsec;
}

/* No program can choose a file's time of change, and gVisor passes it on, unlike the inode. */
static bool is_same_file(const char *seen, const struct stat *before, const char *path)
{
    struct stat after;
    if (!seen || stat(path, &after) < 0 || after.st_dev != before->st_dev ||
        after.st_ino != before->st_ino)
        return false;
    char *rest;
    unsigned long long inode = strtoull(seen, &rest, 10);
    long long ns = strtoll(rest, NULL, 10);
    return ns == changed_ns(before) || ns == changed_ns(&after) ||
           (inode == before->st_ino && ns > changed_ns(before) && ns < changed_ns(&after));
}

int binds_check(const struct binds *binds, const struct strings *handshake, struct error *err)
{
    const struct mount_plan *plan = &binds->plan;
    size_t index = 0;
    for (const struct mount_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (step->kind != STEP_BIND)
            continue;
        const char *seen = handshake_field(handshake, SETUP_STAT, index);
        if (!is_same_file(seen, &binds->before[index++], step->source))
            return fail(err, step->flags ? 0 : ESTALE,
                        "the daemon has another file than ours at %s", step->source);
    }
    return 0;
}

void binds_free(struct binds *binds)
{
    mount_plan_free(&binds->plan);
    idmap_mounts_clear(&binds->idmapped);
    free(binds->before);
}
