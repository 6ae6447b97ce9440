/* What this host offers to native sandboxes, found out once for each engine. */
#pragma once

#include "backend/native/cgroup.h"

struct native_host {
    struct cgroup_homes cgroups;
    int landlock_abi;
    int guest, static_guest; /* as in kit.h, sealed in memory */
    int null;
};

struct native_host *host_new(struct error *err);
void host_free(struct native_host *host);

/* Fails if the limits cannot be enforced as well as `spec` demands. */
int host_check(const struct native_host *host, const struct sandbox_spec *spec, struct error *err);
json_t *host_layers(const struct native_host *host, bool has_proc);
