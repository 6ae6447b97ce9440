/* A server's runs that are under way, and a summary of the latest that have ended. Each run is
 * logged and counted here too. */
#pragma once

#include "base/map.h"
#include "sandbox/run/run.h"

struct operation;
struct service;

struct run_entry {
    TAILQ_ENTRY(run_entry) link;
    struct run *run; /* NULL once it has ended */
    json_t *summary; /* while it runs, only what does not change */
    json_t *details; /* once it has ended */
};

struct run_registry {
    TAILQ_HEAD(run_entries, run_entry) live, ended; /* the latest first */
    struct map by_id;
    size_t ended_count;
};

struct run_entry *run_registry_add(const struct operation *operation, struct run *run);
/* From the run's last call, with its arguments. */
void run_registry_end(struct service *service, struct run_entry *entry, const struct result *result,
                      const struct error *failure);
void run_registry_cancel_all(struct run_registry *registry);
void run_registry_free(struct run_registry *registry);
