/* The library that a template loads. It makes each fork, which enters a sandbox that the engine has
 * built, and locks itself down with the same code as that sandbox's guest did. */
#pragma once

#include "backend/native/cgroup.h"
#include "backend/native/lockdown.h"

#define JOIN_READY "ready" /* the template's first message */

/* The descriptors that come with a request. */
enum {
    JOIN_REPLY, /* the fork sends a byte and its seccomp listener here, and waits for a byte back */
    JOIN_GUEST, /* a pidfd */
    JOIN_CGROUPS,
    JOIN_FDS = JOIN_CGROUPS + CGROUP_PLACES_MAX
};

struct join_request {
    struct lockdown lockdown; /* less its plan */
    bool for_turns;
    char writable[16 * KIB]; /* paths, each ending with NUL, and then an empty one */
};

/* Returns -1 in the template, when the engine has gone. In each fork it returns `for_turns`. */
__attribute__((visibility("default"))) int cloche_serve_forks(int control);
