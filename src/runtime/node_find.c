#include "runtime/node_find.h"

#include "base/path.h"
#include "jail/assets.h"
#include "jail/mount/base_fs.h"
#include "jail/mount/bind_mounts.h"
#include "os/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* At a place of our own, so that nothing of the home that it is in need exist inside. */
#define NODE_PREFIX ASSET_FOLDER "/node-home"

static void bind_if_real(struct mount_plan *plan, const char *source, const char *target)
{
    scoped_string real = realpath(source, NULL);
    struct stat status;
    if (real && strcmp(real, source) == 0 && stat(source, &status) == 0)
        mount_plan_add(plan, STEP_BIND, target, source,
                       status.st_mode & S_IROTH ? STEP_ROOT_OPENS : STEP_PRIVATE);
}

int node_plan(struct mount_plan *plan, const struct sandbox_spec *spec, struct error *err)
{
    const char *name = spec->node ? spec->node : "node";
    scoped_string found = name[0] == '/' ? string_copy(name) : command_find(name);
    scoped_string node = found && access(found, X_OK) == 0 ? realpath(found, NULL) : NULL;
    if (!node)
        return spec->node ? fail_config(err, found ? errno : ENOENT, "node: cannot run %s", name)
                          : 0;
    if (base_fs_includes(node)) {
        mount_plan_add(plan, STEP_LINK, ASSET_BIN "/node", node, 0);
        return 0;
    }
    /* An earlier program may have put a link here, to any file that can be run. */
    scoped_string folder = path_parent(found);
    scoped_string real_folder = realpath(folder, NULL);
    if (!real_folder ||
        (bind_mounts_can_write(spec, real_folder) && !bind_mounts_can_write(spec, node)))
        return 0;
    scoped_string bin = path_parent(node);
    scoped_string prefix = path_parent(bin);
    scoped_string conda = path_join(prefix, "conda-meta");
    /* Conda's Node needs the libraries beside it. Any other has only its global packages there. */
    const char *part = access(conda, F_OK) == 0 ? "lib" : "lib/node_modules";
    scoped_string source = path_join(prefix, part);
    scoped_string target = path_join(NODE_PREFIX, part);
    bind_if_real(plan, node, NODE_PREFIX "/bin/node");
    bind_if_real(plan, source, target);
    mount_plan_add(plan, STEP_LINK, ASSET_BIN "/node", NODE_PREFIX "/bin/node", 0);
    return 0;
}
