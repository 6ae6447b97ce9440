/* A template: an interpreter in a cell of its own, whose root is also that of its sandboxes. */
#pragma once

#include "backend/native/cell.h"
#include "jail/forkserver/verify.h"

struct template
{
    struct cell cell;
    const struct jail_host *host;
    struct jail_host without_cgroups; /* each child joins those of its own sandbox */
    struct mount_plan private_steps;  /* what a sandbox takes again, to have its own */
    struct confinement confinement;
    int host_proc;
};

extern const struct template_ops native_templates;

/* template_fork.c; as in template_ops. */
struct instance *template_fork(const struct template *template, const struct sandbox_spec *spec,
                               bool for_turns, struct error *err);
