/* Suspends every sandbox that is in use, for as long as this process is stopped and so cannot keep
 * their limits. */
#pragma once

#include "backend/backend.h"

#include <sys/queue.h>

struct suspendable {
    const struct backend *backend;
    struct instance *instance;
    /* Private. */
    LIST_ENTRY(suspendable) link;
    bool is_suspended;
    uint64_t cpu_us; /* when it was suspended */
};

/* For the loop. Both wait while the sandboxes are suspended. */
void suspend_register(struct suspendable *sandbox);
void suspend_unregister(struct suspendable *sandbox);

/* For a thread that is not the loop's, and has every signal blocked. Suspends the sandboxes and
 * the clock, calls `stop`, and resumes them. If a sandbox runs all the same, this process is sent
 * SIGCONT. Fails, without calling `stop`, if one cannot be suspended. */
int suspend_during(void (*stop)(int signal_number), int signal_number, struct error *err);
