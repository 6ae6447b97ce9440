/* The engine's side of a fork server: a process in a jail of its own that creates sandboxes as
 * copies of that jail. server.h describes the other side. */
#pragma once

#include "jail/assets.h"
#include "jail/forkserver/verify.h"
#include "jail/jail.h"
#include "jail/shared/folder.h"

/* The launch's program must load this library, and call its cloche_serve_forks. */
#define FORKSERVER_LIBRARY ASSET_FOLDER "/forkserver.so"

struct forkserver {
    struct jail jail;
    const struct jail_host *host;
    struct jail_host without_cgroups; /* each child joins those of its own sandbox */
    struct mount_plan private_steps;  /* each sandbox repeats these, so as not to share them */
    struct confinement confinement;
    int host_proc;
};

#define FORKSERVER_NOT_STARTED ((struct forkserver){.jail = JAIL_NOT_STARTED, .host_proc = -1})

/* Blocks until it is ready. `launch` has its command, and a sandbox's mount plan without the
 * spec's mounts. Call forkserver_stop even after a failure. */
int forkserver_start(struct forkserver *server, const struct jail_host *host, struct launch *launch,
                     const struct sandbox_spec *spec, struct error *err);
/* Like jail_start, and the jail also has a runner, which waits for one run or for turns. */
int forkserver_fork(const struct forkserver *server, struct jail *jail,
                    const struct sandbox_spec *spec, bool for_turns, struct shared_folder **folders,
                    struct error *err);
/* The jails that it created live on. */
void forkserver_stop(struct forkserver *server);
