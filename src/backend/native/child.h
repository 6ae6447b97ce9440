/* The sandbox's first process, from clone until it becomes the guest. */
#pragma once

#include "backend/native/cgroup.h"
#include "backend/native/lockdown.h"

/* All that the child needs, made ready by the engine. */
struct launch {
    struct plan plan;
    struct lockdown lockdown;
    struct strings argv; /* the guest's */
    unsigned inside_id;  /* its uid and gid */
    bool leaves_groups, has_network;
    char scratch_bytes[24], scratch_inodes[24];
    int cgroup_entries[CGROUP_PLACES_MAX];
    int control;                   /* one byte comes in when the ids are mapped; reports go out */
    int stream, complaints, guest; /* the last two are borrowed */
    int *kept_fds;                 /* these, and the plan's open trees */
    size_t kept_count;
};

/* The child is a copy of the engine, so these pointers hold there too. A report of success carries
 * the scratch tmpfs and the seccomp listener, and the end of `control` then tells of the exec. */
struct child_report {
    const char *failed_to; /* NULL for success */
    const char *subject;   /* may be NULL */
    int errnum;
    bool had_privilege; /* a capability had already worked in the new namespaces */
    bool has_proc;
};

_Noreturn void child_run(struct launch *launch);
