/* A look at work that is under way, which changes nothing. */
#pragma once

#include "sandbox/run.h"

struct glance {
    const char *id;
    struct session *session;
    json_t *labels;
    const struct gate *gate;
    uint64_t wall_ms; /* since its program started */
    bool has_started;
};

/* All of it is the run's, and lasts until its client has heard that it has finished. */
struct glance glance_at_run(const struct run *run);
/* Measures its sandbox. NULL if there is none just now. */
const struct usage *glance_at_usage(struct session *session);
/* The same as a map, or JSON's null. */
json_t *glance_describe_usage(struct session *session);
bool glance_is_busy(const struct session *session);
