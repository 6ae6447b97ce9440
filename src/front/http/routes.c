#include "front/http/routes.h"

#include "jail/assets.h"

extern const struct embedded_file web_files[];

/* Each file is embedded under its route's path. */
static void serve_web_file(struct request *request)
{
    static const struct {
        const char *ending, *type;
    } types[] = {{"/", "text/html; charset=utf-8"},
                 {".css", "text/css; charset=utf-8"},
                 {".js", "text/javascript; charset=utf-8"},
                 {".svg", "image/svg+xml"},
                 {".json", "application/json"}};
    const char *path = request->route->path, *dot = strrchr(path, '.');
    const struct embedded_file *file = web_files;
    size_t kind = 0;
    while (strcmp(file->name, path) != 0)
        file++;
    while (kind + 1 < COUNT(types) && strcmp(types[kind].ending, dot ? dot : path) != 0)
        kind++;
    scoped_string header = string_format("Content-Type: %s\r\n", types[kind].type);
    request_send(request, 200, header, embedded_content(file));
}

static void serve_health(struct request *request)
{
    if (request->server->phase == SERVER_SERVING)
        request_answer(request, 200, json_pack("{ss}", "status", "ok"));
    else
        request_refuse(request, 503, "the server is shutting down");
}

// clang-format off
static const struct route routes[] = {
    {"POST",   "/v1/run",                     serve_run,         ACCESS_CLIENT,   true},
    {"POST",   "/run_code",                   serve_run_code,    ACCESS_CLIENT,   true},
    {"GET",    "/v1/runs",                    serve_runs,        ACCESS_EITHER,   false},
    {"GET",    "/v1/runs/{id}",               serve_run_summary, ACCESS_EITHER,   false},
    {"POST",   "/v1/runs/{id}/cancel",        serve_run_cancel,  ACCESS_EITHER,   false},
    {"GET",    "/v1/sandboxes",               serve_sandboxes,   ACCESS_EITHER,   false},
    {"POST",   "/v1/sandboxes",               serve_open,        ACCESS_CLIENT,   true},
    {"GET",    "/v1/sandboxes/{id}",          serve_sandbox,     ACCESS_EITHER,   false},
    {"DELETE", "/v1/sandboxes/{id}",          serve_close,       ACCESS_EITHER,   false},
    {"POST",   "/v1/sandboxes/{id}/run",      serve_turn,        ACCESS_CLIENT,   true},
    {"POST",   "/v1/sandboxes/{id}/cancel",   serve_interrupt,   ACCESS_EITHER,   false},
    {"POST",   "/v1/sandboxes/{id}/reset",    serve_reset,       ACCESS_CLIENT,   false},
    {"POST",   "/v1/sandboxes/{id}/packages", serve_install,     ACCESS_CLIENT,   true},
    {"GET",    "/v1/sandboxes/{id}/files",    serve_list_files,  ACCESS_CLIENT,   false},
    {"GET",    "/v1/sandboxes/{id}/file",     serve_read_file,   ACCESS_CLIENT,   false},
    {"PUT",    "/v1/sandboxes/{id}/file",     serve_write_file,  ACCESS_CLIENT,   false},
    {"GET",    "/v1/approvals",               serve_approvals,   ACCESS_EITHER,   false},
    {"POST",   "/v1/approvals/{id}",          serve_decision,    ACCESS_REVIEWER, false},
    {"GET",    "/v1/logs",                    serve_logs,        ACCESS_EITHER,   false},
    {"POST",   "/mcp",                        serve_mcp,         ACCESS_CLIENT,   false},
    {"DELETE", "/mcp",                        serve_mcp_goodbye, ACCESS_CLIENT,   false},
    {"GET",    "/metrics",                    serve_metrics,     ACCESS_EITHER,   false},
    {"GET",    "/healthz",                    serve_health,      ACCESS_ANYONE,   false},
    {"GET",    "/openapi.json",               serve_web_file,    ACCESS_ANYONE,   false},
    {"GET",    "/",                           serve_web_file,    ACCESS_ANYONE,   false},
    {"GET",    "/page.css",                   serve_web_file,    ACCESS_ANYONE,   false},
    {"GET",    "/page.js",                    serve_web_file,    ACCESS_ANYONE,   false},
    {"GET",    "/icon.svg",                   serve_web_file,    ACCESS_ANYONE,   false},
};
// clang-format on

static bool matches(const char *path, const struct strings *segments, const char **id)
{
    *id = NULL;
    for (size_t i = 0; i < segments->count; i++) {
        if (*path++ != '/')
            return false;
        struct span wanted = {path, strcspn(path, "/")};
        if (span_equals(wanted, "{id}"))
            *id = segments->items[i];
        else if (!span_equals(wanted, segments->items[i]))
            return false;
        path += wanted.length;
    }
    return !*path;
}

const struct route *route_find(const char *method, const struct strings *segments, char **id)
{
    const struct route *found = NULL;
    for (const struct route *route = routes; route < routes + COUNT(routes); route++) {
        const char *named;
        if (matches(route->path, segments, &named) &&
            (!found || strcmp(route->method, method) == 0)) {
            found = route;
            string_replace(id, named ? string_copy(named) : NULL);
        }
    }
    return found;
}

char *route_methods(const struct route *route)
{
    scoped_buffer methods = {0};
    for (size_t i = 0; i < COUNT(routes); i++) {
        if (strcmp(routes[i].path, route->path) == 0)
            buffer_add_format(&methods, "%s%s", methods.length ? ", " : "", routes[i].method);
    }
    return string_copy(buffer_data(&methods));
}
