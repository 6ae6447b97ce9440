/* Who a sandbox is on the host. A normal user's sandbox is that user. Root's gets a uid of its
 * own, since uid 0 can write /proc/sys and much else with no capability at all. */
#pragma once

#include "backend/native/plan.h"
#include "base/error.h"

#include <sys/types.h>

#define IDENTITY_INSIDE 1000 /* the uid and gid that the program sees */
#define IDENTITY_TEXT "1000"
#define IDENTITY_HOSTNAME "sandbox"

struct identity {
    uid_t uid;
    gid_t gid;
    bool is_dedicated;      /* chosen by root */
    bool is_served_by_root; /* which makes its files, and then hands them over, as gVisor in Docker
                               does */
};

int identity_choose(struct identity *identity, struct error *err);
/* Makes `uid` and `gid` in the new user namespace of `pid` stand for the identity.
 * Returns -1 with errno set. */
int identity_map(const struct identity *identity, pid_t pid, uid_t uid, gid_t gid);
/* For a dedicated identity, opens and id-maps the binds that it could not reach by itself. */
int identity_open_binds(const struct identity *identity, struct plan *plan, struct error *err);
