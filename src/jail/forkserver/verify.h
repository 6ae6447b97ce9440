/* What the host's /proc says of a template and its forks. Nothing that they report is trusted. */
#pragma once

#include "jail/cgroup/cgroup.h"

#define NAMESPACE_KINDS 7

/* How a template is confined. A fork must have other namespaces, and more seccomp filters. */
struct confinement {
    ino_t namespaces[NAMESPACE_KINDS];
    long filters;
};

/* Fails if it holds what its forks would share, or could not keep: memory or an open file. */
int verify_template_state(pid_t template, struct confinement *confinement, struct error *err);
/* Fails unless it is the guest's child, and is locked down in new namespaces and in `cgroup`.
 * Returns its pid within the sandbox. */
pid_t verify_fork_confinement(pid_t fork, pid_t guest, const struct confinement *template,
                              const struct cgroup *cgroup, struct error *err);
