/* A sandbox as its user knows it: one set of options, and queues of tasks that use it. Runs go one
 * at a time, and so do file transfers, each from a queue of their own. The tasks are carried out by
 * a guest (guest.h). If that is lost or discarded, the next task gets a fresh one. */
#pragma once

#include "loop/defer.h"
#include "sandbox/guest.h"

#include <sys/queue.h>

enum task_queue {
    QUEUE_RUNS,
    QUEUE_FILES,
    QUEUE_QUERIES, /* done as soon as they begin, so that they wait for no other work */
    QUEUE_COUNT,
};

struct task_ops {
    /* The task has reached the front of its queue: with a guest, which is valid until sandbox_done,
     * or with a failure. */
    void (*begin)(void *owner, struct guest *guest, const struct error *failure);
    /* The sandbox is closing, or the run is interrupted, begun or not. May be NULL. */
    void (*cancel)(void *owner);
    /* For a task that has begun, as in guest_client. Each may be NULL. */
    int (*request)(void *owner, struct channel *channel, struct error *err);
    int (*exited)(void *owner, int exit_code, struct error *err);
    void (*lost)(void *owner, const char *reason);
    /* Asked before `begin`. After false, it is asked again on sandbox_wake. May be NULL. */
    bool (*may_begin)(void *owner);
};

struct task {
    const struct task_ops *ops;
    void *owner;
    /* Private. */
    TAILQ_ENTRY(task) link;
    enum task_queue queue;
    bool has_begun;
};

struct sandbox {
    struct engine *engine;
    struct options options;
    bool is_persistent; /* else it has one run, and nothing of that need be kept */
    /* State that one run leaves for the next. */
    enum warm_mode warm_mode;
    uint64_t turns;
    bool has_variables;
    struct strings notes;       /* about a lost guest, until a result has reported it */
    struct buffer conversation; /* a saved journal: see run/spec.h */
    struct buffer last_effects; /* the journal of the last turn outside it that had any */
    bool has_unfinished_effects;
    /* Private. */
    struct guest *guest;
    enum {
        SANDBOX_EMPTY,
        SANDBOX_CHANGING,
        SANDBOX_READY,
        SANDBOX_DEAD
    } state;
    TAILQ_HEAD(, task) queues[QUEUE_COUNT];
    struct deferred advance;
    bool is_closing;
    void (*closed)(void *owner);
    void *owner;
};

/* Takes what `options` holds, and leaves it empty. The first task starts the guest. */
struct sandbox *sandbox_new(struct engine *engine, struct options *options, bool is_persistent);
/* Set the task's `ops` and `owner` first. It never begins before this returns. */
void sandbox_submit(struct sandbox *sandbox, enum task_queue queue, struct task *task);
/* For a task that has finished, or that withdraws before it begins. */
void sandbox_done(struct sandbox *sandbox, struct task *task);
void sandbox_wake(void *sandbox);
/* Cancels the run that is under way, or that waits only for the guest to start. */
void sandbox_interrupt(struct sandbox *sandbox);
/* Kills the guest and every process in it. No note is left for the next run, so the caller must
 * tell the user. Do not call this while the guest's stream is being read. */
void sandbox_discard(struct sandbox *sandbox);
/* Cancels all work and removes the guest. Then frees the sandbox, and calls `closed` if set. */
void sandbox_close(struct sandbox *sandbox, void (*closed)(void *owner), void *owner);
