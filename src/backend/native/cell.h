/* A cell: new namespaces around a planned root, in cgroups of its own, with the guest as its first
 * process. A native sandbox is one, and gVisor is started in one. */
#pragma once

#include "backend/backend.h"
#include "backend/native/monitor.h"
#include "jail/child.h"
#include "jail/host.h"
#include "jail/process.h"

struct cell {
    struct instance instance;
    struct process first;
    struct sandbox_user identity;
    struct cgroup cgroup;
    struct monitor monitor;
    bool has_proc;
};

/* `size` is that of a struct that begins with the cell. */
void *cell_new(size_t size);

/* Fills in a native sandbox's launch, with the limits of `spec` and no plan. */
void launch_init(struct launch *launch, const struct jail_host *host,
                 const struct sandbox_spec *spec);
void launch_free(struct launch *launch);
/* The file system that `spec` asks for. A rootfs leaves some of that to the guest's `errands`. */
int cell_plan(struct cell *cell, struct mount_plan *plan, const struct sandbox_spec *spec,
              struct strings *setup_steps, struct error *err);
int cell_start(struct cell *cell, const struct jail_host *host, struct launch *launch,
               const struct sandbox_spec *spec, struct error *err);
/* What cell_start does before it clones the child, and after: for a cell whose child is a
 * template's. The first needs the cell's identity, and gives our end of the launch's `control`.
 * The second fails with the child's report, where no `failed_to` means that none came. */
int cell_prepare_launch(struct cell *cell, const struct jail_host *host, struct launch *launch,
                        const struct sandbox_spec *spec, int *control, struct error *err);
int cell_await_guest(struct cell *cell, const struct jail_host *host, int control,
                     struct child_report *report);
/* After cell_start, if the guest was given errands. */
int cell_await_greeting(struct cell *cell, int stderr_fd, const struct sandbox_spec *spec,
                        struct error *err);

/* As in struct backend. */
void *cell_prepare(struct error *err);
void cell_release(void *host);
void cell_destroy(struct instance *instance);
void cell_watch(struct instance *instance, uv_loop_t *loop);
void cell_unwatch(struct instance *instance);
void cell_measure(struct instance *instance);
void cell_kill(struct instance *instance);
