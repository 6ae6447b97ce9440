/* Who a sandbox is on the host. A normal user's sandbox is that user. Root's gets a uid of its
 * own, since uid 0 can write /proc/sys and much else with no capability at all. */
#pragma once

#include "base/error.h"
#include "jail/mount/plan.h"

#include <sys/types.h>

#define SANDBOX_UID 1000 /* the uid and gid that the program sees */
#define SANDBOX_UID_TEXT "1000"
#define SANDBOX_HOSTNAME "sandbox"

struct sandbox_user {
    uid_t uid;
    gid_t gid;
    bool is_dedicated; /* chosen by root */
    bool maps_root; /* root creates its files and then hands them over, as gVisor in Docker does */
};

int uid_map_choose_user(struct sandbox_user *user, struct error *err);
/* Makes `uid` and `gid` in the new user namespace of `pid` stand for `user`.
 * Returns -1 with errno set. */
int uid_map_write(const struct sandbox_user *user, pid_t pid, uid_t uid, gid_t gid);
/* For a dedicated user, opens and id-maps the binds that it could not reach by itself. */
int uid_map_open_binds(const struct sandbox_user *user, struct mount_plan *plan, struct error *err);
