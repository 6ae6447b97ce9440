#include "jail/mount/rootfs.h"

#include "base/path.h"
#include "jail/assets.h"
#include "jail/mount/bind_mounts.h"
#include "os/walk.h"
#include "wire/handshake.h"
#include "wire/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a running system keeps there is no part of an image. */
static const char *const left_out[] = {"/dev", "/proc", "/run", "/sys", "/etc/resolv.conf"};

struct graft {
    const char *top; /* with no link in it */
    const struct mount_plan *above;
    struct mount_plan beneath;
};

enum fate {
    SHOWN,
    REPLACED,
    ENTERED, /* something of ours goes within it, so its entries are shown one by one */
};

static enum fate fate_of(const struct mount_plan *above, const char *path)
{
    enum fate fate = SHOWN;
    for (size_t i = 0; i < COUNT(left_out); i++) {
        if (strcmp(path, left_out[i]) == 0)
            return REPLACED;
    }
    for (const struct mount_step *step = above->steps; step < above->steps + above->count; step++) {
        if (step->kind == STEP_HIDE || !path_within(step->path, path))
            continue;
        if (strcmp(step->path, path) == 0)
            return REPLACED;
        fate = ENTERED;
    }
    return fate;
}

static int graft_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    struct graft *graft = context;
    scoped_string path = string_format("/%s", entry->path);
    scoped_string source = string_format("%s%s", strcmp(graft->top, "/") ? graft->top : "", path);
    enum fate fate = fate_of(graft->above, path);
    char target[PATH_MAX] = "";
    if (fate == SHOWN && (entry->type == DT_DIR || entry->type == DT_REG))
        mount_plan_add(&graft->beneath, STEP_BIND, path, source, STEP_ROOT_OPENS);
    else if (fate == SHOWN && readlinkat(entry->dir, entry->name, target, sizeof target - 1) > 0)
        mount_plan_add(&graft->beneath, STEP_LINK, path, target, 0);
    return fate == ENTERED ? 0 : WALK_SKIP;
}

static void plan_seed(struct mount_plan *plan, const char *top, struct strings *setup_steps)
{
    scoped_string seed = path_join(top, &GUEST_WORKSPACE[1]);
    struct stat status;
    if (lstat(seed, &status) == 0 && S_ISDIR(status.st_mode)) {
        mount_plan_add(plan, STEP_BIND, ASSET_SEED, seed, STEP_PRIVATE);
        strings_add_format(setup_steps, SETUP_SEED "=" ASSET_SEED);
    }
}

int rootfs_plan(struct mount_plan *plan, const struct sandbox_spec *spec,
                struct strings *setup_steps, struct error *err)
{
    scoped_string folder = string_format("%s/", spec->rootfs);
    scoped_string top = realpath(folder, NULL);
    if (!top || access(top, R_OK | X_OK) < 0)
        return fail_config(err, errno, "rootfs: cannot open %s", spec->rootfs);
    /* A program could put a link in its place, and have a later sandbox see the whole host. */
    if (bind_mounts_can_write(spec, top) ||
        bind_mounts_lead_out_of_writable(spec, spec->rootfs, top))
        return fail_config(err, 0, "rootfs: %s is within a writable mount", spec->rootfs);
    if (!spec_mounts_at(spec, GUEST_WORKSPACE))
        plan_seed(plan, top, setup_steps);
    struct graft graft = {.top = top, .above = plan};
    int status = walk_tree(top, graft_entry, &graft, err);
    for (size_t i = 0; i < plan->count; i++)
        mount_plan_add_beneath(&graft.beneath, "", &plan->steps[i]);
    mount_plan_free(plan);
    *plan = graft.beneath;
    return status;
}
