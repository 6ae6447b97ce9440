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
static const char *const excluded[] = {"/dev", "/proc", "/run", "/sys", "/etc/resolv.conf"};

struct rootfs_merge {
    const char *top; /* with no link in it */
    const struct mount_plan *above;
    struct mount_plan beneath;
};

enum merge_action {
    BIND_IT,
    SKIP_IT,
    DESCEND, /* something of ours goes within it, so its entries are bound one by one */
};

static enum merge_action action_for(const struct mount_plan *above, const char *path)
{
    enum merge_action action = BIND_IT;
    for (size_t i = 0; i < COUNT(excluded); i++) {
        if (strcmp(path, excluded[i]) == 0)
            return SKIP_IT;
    }
    for (const struct mount_step *step = above->steps; step < above->steps + above->count; step++) {
        if (step->kind == STEP_HIDE || !path_within(step->path, path))
            continue;
        if (strcmp(step->path, path) == 0)
            return SKIP_IT;
        action = DESCEND;
    }
    return action;
}

static int merge_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    struct rootfs_merge *merge = context;
    scoped_string path = string_format("/%s", entry->path);
    scoped_string source = string_format("%s%s", strcmp(merge->top, "/") ? merge->top : "", path);
    enum merge_action action = action_for(merge->above, path);
    char target[PATH_MAX] = "";
    if (action == BIND_IT && (entry->type == DT_DIR || entry->type == DT_REG))
        mount_plan_add(&merge->beneath, STEP_BIND, path, source, STEP_ROOT_OPENS);
    else if (action == BIND_IT &&
             readlinkat(entry->dir, entry->name, target, sizeof target - 1) > 0)
        mount_plan_add(&merge->beneath, STEP_LINK, path, target, 0);
    return action == DESCEND ? 0 : WALK_SKIP;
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
    struct rootfs_merge merge = {.top = top, .above = plan};
    int status = walk_tree(top, merge_entry, &merge, err);
    for (size_t i = 0; i < plan->count; i++)
        mount_plan_add_beneath(&merge.beneath, "", &plan->steps[i]);
    mount_plan_free(plan);
    *plan = merge.beneath;
    return status;
}
