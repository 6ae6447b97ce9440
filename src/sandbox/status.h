/* Read-only status of runs and sandboxes. */
#pragma once

#include "sandbox/run/run.h"

struct run_status {
    const char *id;
    struct sandbox *sandbox;
    json_t *labels;
    const struct gate *gate;
    uint64_t wall_ms; /* since its program started */
    bool has_started;
};

/* All of it is borrowed from the run, and is valid until the run's `finished` callback. */
struct run_status run_status_of(const struct run *run);
/* Measures the sandbox. NULL if it has no guest at the moment. */
const struct usage *sandbox_usage(struct sandbox *sandbox);
/* The same as a map, or JSON's null. */
json_t *sandbox_describe_usage(struct sandbox *sandbox);
bool sandbox_is_busy(const struct sandbox *sandbox);
/* With the one that has begun. */
size_t sandbox_count_tasks(const struct sandbox *sandbox, enum task_queue queue);
/* Opens a CHANNEL_JOBS. Returns false if it has no guest at the moment. */
bool sandbox_ask_for_jobs(struct sandbox *sandbox, const struct channel_ops *ops, void *owner);
