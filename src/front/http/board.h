/* The runs that are under way, and a summary of the latest that have ended. Every front enters its
 * runs here, which also logs and counts them. */
#pragma once

#include "sandbox/run/run.h"

struct server;

struct listing {
    TAILQ_ENTRY(listing) others;
    struct run *run;
    json_t *facts; /* those that do not change */
};

struct board {
    TAILQ_HEAD(, listing) live; /* the latest first */
    json_t *ended;              /* likewise */
};

void board_init(struct board *board);
/* Returns the run's id, which lasts as long as the run. */
const char *board_enter(struct server *server, struct run *run, const char *front);
/* From the run's last call, with its arguments. */
void board_leave(struct server *server, struct run *run, const struct result *result,
                 const struct error *failure);
void board_cancel_all(struct board *board);
void board_free(struct board *board);
