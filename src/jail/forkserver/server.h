/* The fork server: a library that a template loads. For each request it clones the first process of
 * a sandbox, which starts from a copy of the template's root, locks itself down, forks the runner
 * and becomes the guest. That child borrows the template's memory, so only the runner costs a copy
 * of it. */
#pragma once

#include "jail/child.h"

#define FORKSERVER_READY "ready" /* the template's first message */

/* The descriptors that come with a request. */
enum {
    FORK_CONTROL_FD, /* the launch's; the other descriptors wait in it, and go to the child alone */
    /* The child sends a byte here; then the runner does, and waits for one back. If the child is
     * killed first, the template sends its pid, for the engine to reap. */
    FORK_SYNC_FD,
    FORK_REQUEST_FDS
};

/* The first message in FORK_CONTROL_FD. The second has the cgroups' join files, and then comes one
 * for each STEP_BIND that has no source. */
enum {
    FORK_STREAM_FD,
    FORK_STDERR_FD,
    FORK_GUEST_FD,
    FORK_PROC_FD, /* the host's */
    FORK_LAUNCH_FDS
};

struct fork_request {
    struct launch launch; /* less its pointers and descriptors */
    bool for_turns;
    char steps[32 * KIB]; /* each is its kind and flags in a byte each, its path and its source */
};

/* Returns -1 in the template, when the engine has gone. In each runner it returns `for_turns`. */
__attribute__((visibility("default"))) int cloche_serve_forks(int control);
