/* What the server answers. web/openapi.json describes each route. */
#pragma once

#include "front/http/request.h"

/* Which tokens will do. */
enum access {
    ACCESS_ANYONE = 0,
    ACCESS_CLIENT = 1,
    ACCESS_REVIEWER = 2,
    ACCESS_EITHER = ACCESS_CLIENT | ACCESS_REVIEWER,
};

/* It answers the request, or holds it, or has it queue. */
typedef void route_handler(struct request *request);

struct route {
    const char *method, *path;
    route_handler *serve;
    enum access access;
    bool runs_code; /* so it waits its turn in the queue first */
};

/* The route with that path and method, else one with that path, else NULL. `*id` is for free(). */
const struct route *route_find(const char *method, const struct strings *segments, char **id);
/* All that its path takes, for an Allow header. For free(). */
char *route_methods(const struct route *route);

route_handler serve_run, serve_turn;                                   /* runs.c */
route_handler serve_run_code;                                          /* fusion.c */
route_handler serve_runs, serve_run_summary, serve_run_cancel;         /* board.c */
route_handler serve_sandboxes, serve_open, serve_sandbox, serve_close; /* sandboxes.c */
route_handler serve_interrupt, serve_reset, serve_install;             /* sandboxes.c */
route_handler serve_read_file, serve_write_file, serve_list_files;     /* files.c */
route_handler serve_approvals, serve_decision;                         /* reviews.c */
route_handler serve_mcp, serve_mcp_goodbye;                            /* mcp.c */
route_handler serve_logs;                                              /* chronicle.c */
route_handler serve_metrics;                                           /* metrics.c */
