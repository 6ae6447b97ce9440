/* What the server answers. web/openapi.json describes each route. */
#pragma once

#include "service/service.h"

struct request;

/* It answers the request, or begins what will. */
typedef void route_handler(struct request *request);

struct route {
    const char *method, *path;
    const char *operation; /* which says who may ask, and whether it must queue. May be NULL */
    route_handler *serve;
    enum right right; /* with no operation; 0 lets anyone ask */
};

/* The route with that path and method, else one with that path, else NULL. `*id` is for free(). */
const struct route *route_find(const char *method, const struct strings *segments, char **id);
/* All that its path takes, for an Allow header. For free(). */
char *route_methods(const struct route *route);
enum right route_right(const struct route *route);

route_handler serve_run;                                           /* runs.c */
route_handler serve_run_code;                                      /* sandboxfusion.c */
route_handler serve_read_file, serve_write_file, serve_list_files; /* files.c */
route_handler serve_mcp, serve_mcp_delete;                         /* mcp.c */
