/* Tells the processes that a turn started from those that were there before it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct roll {
    struct roll_entry {
        pid_t pid, parent, session;
        unsigned long long started;
        bool is_dead, is_stopped;
    } * entries;
    size_t count;
};

/* Replaces `roll` with every process but the guest. Returns false if there is no /proc. */
bool roll_take(struct roll *roll);
/* Being in this session will not make a process count as old. */
void roll_forget_session(struct roll *roll, pid_t session);

/* Kills each process that is not on `before`, and does not come from one that is. `runner` is
 * spared, but what it has started since is not. The others are paused for that moment. Returns
 * false if there is no /proc. */
bool strays_kill(const struct roll *before, pid_t runner);
