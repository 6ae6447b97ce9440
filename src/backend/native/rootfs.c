#include "backend/native/rootfs.h"

#include "backend/greeting.h"
#include "backend/kit.h"
#include "backend/native/shares.h"
#include "base/path.h"
#include "os/walk.h"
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
    const struct plan *above;
    struct plan beneath;
};

enum fate {
    SHOWN,
    REPLACED,
    ENTERED, /* something of ours goes within it, so its entries are shown one by one */
};

static enum fate fate_of(const struct plan *above, const char *path)
{
    enum fate fate = SHOWN;
    for (size_t i = 0; i < COUNT(left_out); i++) {
        if (strcmp(path, left_out[i]) == 0)
            return REPLACED;
    }
    for (const struct step *step = above->steps; step < above->steps + above->count; step++) {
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
        plan_add(&graft->beneath, STEP_BIND, path, source, STEP_ROOT_OPENS);
    else if (fate == SHOWN && readlinkat(entry->dir, entry->name, target, sizeof target - 1) > 0)
        plan_add(&graft->beneath, STEP_LINK, path, target, 0);
    return fate == ENTERED ? 0 : WALK_SKIP;
}

static void plan_seed(struct plan *plan, const char *top, struct strings *errands)
{
    scoped_string seed = path_join(top, &GUEST_WORKSPACE[1]);
    struct stat status;
    if (lstat(seed, &status) == 0 && S_ISDIR(status.st_mode)) {
        plan_add(plan, STEP_BIND, KIT_SEED, seed, STEP_PRIVATE);
        words_add(errands, ERRAND_SEED "=" KIT_SEED);
    }
}

int rootfs_plan(struct plan *plan, const struct sandbox_spec *spec, struct strings *errands,
                struct error *err)
{
    scoped_string folder = string_format("%s/", spec->rootfs);
    scoped_string top = realpath(folder, NULL);
    if (!top || access(top, R_OK | X_OK) < 0)
        return fail_config(err, errno, "rootfs: cannot open %s", spec->rootfs);
    /* A program could put a link in its place, and have a later sandbox see the whole host. */
    if (shares_can_write(spec, top) || shares_lead_out_of_writable(spec, spec->rootfs, top))
        return fail_config(err, 0, "rootfs: %s is within a writable mount", spec->rootfs);
    if (!spec_mounts_at(spec, GUEST_WORKSPACE))
        plan_seed(plan, top, errands);
    greeting_ask_python(errands, spec);
    struct graft graft = {.top = top, .above = plan};
    int status = walk_tree(top, graft_entry, &graft, err);
    for (size_t i = 0; i < plan->count; i++)
        plan_add_beneath(&graft.beneath, "", &plan->steps[i]);
    plan_free(plan);
    *plan = graft.beneath;
    return status;
}
