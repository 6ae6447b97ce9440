/* A sandbox as its user knows it: one set of options, and work that takes turns in it. Runs go one
 * at a time, and so do file transfers, each in a lane of their own. If the sandbox beneath is lost
 * or discarded, the next task gets a fresh one. */
#pragma once

#include "sandbox/sandbox.h"

#include <sys/queue.h>

enum lane {
    LANE_RUNS,
    LANE_FILES,
    LANE_QUERIES, /* done as soon as they begin, so that they wait for no other work */
    LANE_COUNT,
};

struct task_ops {
    /* Its turn has come: with a sandbox, which lasts until session_done, or with a failure. */
    void (*begin)(void *owner, struct sandbox *sandbox, const struct error *failure);
    /* The session is closing, or the run is interrupted, begun or not. May be NULL. */
    void (*cancel)(void *owner);
    /* For a task that has begun, as in sandbox_client. Each may be NULL. */
    int (*request)(void *owner, struct channel *channel, struct error *err);
    int (*exited)(void *owner, int exit_code, struct error *err);
    void (*lost)(void *owner, const char *reason);
};

struct task {
    const struct task_ops *ops;
    void *owner;
    /* Private. */
    TAILQ_ENTRY(task) others;
    enum lane lane;
    bool has_begun;
};

struct session {
    struct engine *engine;
    struct options options;
    bool is_lasting; /* else it has one run, and nothing of that need be kept */
    /* For runs to keep. */
    enum purpose purpose;
    uint64_t turns;
    bool has_variables;
    struct strings notes;       /* of a loss that no result has told of yet */
    struct buffer conversation; /* a saved journal: see job.h */
    bool has_unfinished_effects;
    /* Private. */
    struct sandbox *sandbox;
    enum {
        SESSION_EMPTY,
        SESSION_CHANGING,
        SESSION_READY,
        SESSION_DEAD
    } state;
    TAILQ_HEAD(, task) lanes[LANE_COUNT];
    struct timer *timer;
    bool is_closing;
    void (*closed)(void *owner);
    void *owner;
};

/* Takes what `options` holds, and leaves it empty. The first task starts the sandbox. */
struct session *session_new(struct engine *engine, struct options *options, bool is_lasting);
/* Set the task's `ops` and `owner` first. It never begins before this returns. */
void session_submit(struct session *session, enum lane lane, struct task *task);
/* For a task that has finished, or that withdraws before it begins. */
void session_done(struct session *session, struct task *task);
/* Cancels the run that is under way, or that waits only for the sandbox to start. */
void session_interrupt(struct session *session);
/* Kills the sandbox, and all that is in it, for a caller who tells the user so. Not while its
 * stream is being read. */
void session_discard(struct session *session);
/* Cancels all work and removes the sandbox. Then frees the session, and calls `closed` if set. */
void session_close(struct session *session, void (*closed)(void *owner), void *owner);
