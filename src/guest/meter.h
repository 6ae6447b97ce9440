/* Measures the sandbox from inside, for back ends whose host cannot see into it. */
#pragma once

#include "wire/mux.h"
#include "wire/usage.h"

struct meter {
    int ticks; /* readable when meter_tick is due; -1, and nothing is reported, until it starts */
    /* Private. */
    uint64_t pids_limit, last_request_ms, first_cpu_us;
    int cgroup, cgroup_version;
    struct usage usage;
};

/* Returns -1 with errno set. */
int meter_start(struct meter *meter, uint64_t pids_limit);
/* Returns the cgroup's version, or 0 if there is none at `path`. */
int meter_use_cgroup(struct meter *meter, const char *path);

/* Each of these sends the figures if they have changed. */
void meter_report(struct meter *meter, struct mux *mux);
void meter_tick(struct meter *meter, struct mux *mux);
/* A request may tell of an error, and what caused that is there only until it is answered. */
void meter_report_for_request(struct meter *meter, struct mux *mux);
