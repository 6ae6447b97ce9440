#include "front/http/routes.h"

#include "front/http/request.h"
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

static void call(struct request *request, json_t *params, const struct sink *sink)
{
    request_call(request, request->route->operation, request->id, params, sink);
}

static const struct sink plain_sink = {.finished = request_conclude};

/* For an operation that takes no parameters. */
static void serve_plain(struct request *request)
{
    call(request, NULL, &plain_sink);
}

static void serve_decision(struct request *request)
{
    call(request, json_pack("{si}", "text", 0), &plain_sink);
}

static void on_opened(void *request, const struct outcome *outcome)
{
    if (outcome->failure) {
        request_conclude(request, outcome);
        return;
    }
    request_answer(request, 201, json_incref(outcome->value));
    request_release(request);
}

static void serve_open(struct request *request)
{
    static const struct sink sink = {.finished = on_opened};
    json_t *options = request_json(request);
    if (options)
        call(request, json_pack("{so}", "options", options), &sink);
}

static void on_installed(void *request, const struct outcome *outcome)
{
    const struct result *result = outcome->result;
    scoped_json report =
        result ? json_pack("{so}", "report", value_from_text(result->output[0])) : NULL;
    request_conclude(request, report ? &(struct outcome){.value = report} : outcome);
}

static void serve_install(struct request *request)
{
    static const struct sink sink = {.finished = on_installed};
    json_t *params = request_json(request);
    if (params)
        call(request, params, &sink);
}

static void send_bytes(struct request *request, const char *headers, const struct outcome *outcome)
{
    if (outcome->failure) {
        request_conclude(request, outcome);
        return;
    }
    request_send(request, 200, headers, outcome->bytes);
    request_release(request);
}

static void on_metrics(void *request, const struct outcome *outcome)
{
    send_bytes(request, "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n", outcome);
}

static void serve_metrics(struct request *request)
{
    static const struct sink sink = {.finished = on_metrics};
    call(request, NULL, &sink);
}

static void on_logs(void *request, const struct outcome *outcome)
{
    send_bytes(request, LINES_HEADER, outcome);
}

static void on_log_lines(void *context, int stream, struct span lines)
{
    struct request *request = context;
    if (!request->status)
        request_stream(request, LINES_HEADER);
    if (lines.length)
        request_write(request, lines);
    request->is_endless = true;
}

static void serve_logs(struct request *request)
{
    static const struct sink sink = {on_logs, .data = on_log_lines};
    call(request,
         json_pack("{so* so}", "id", request_parameter(request, "id"), "follow",
                   request_switch(request, "follow")),
         &sink);
}

// clang-format off
static const struct route routes[] = {
    {"POST",   "/v1/run",                     "run",            serve_run,        0},
    {"POST",   "/run_code",                   "run",            serve_run_code,   0},
    {"GET",    "/v1/runs",                    "list_runs",      serve_plain,      0},
    {"GET",    "/v1/runs/{id}",               "show_run",       serve_plain,      0},
    {"POST",   "/v1/runs/{id}/cancel",        "cancel_run",     serve_plain,      0},
    {"GET",    "/v1/sandboxes",               "list_sandboxes", serve_plain,      0},
    {"POST",   "/v1/sandboxes",               "open",           serve_open,       0},
    {"GET",    "/v1/sandboxes/{id}",          "show_sandbox",   serve_plain,      0},
    {"DELETE", "/v1/sandboxes/{id}",          "close",          serve_plain,      0},
    {"POST",   "/v1/sandboxes/{id}/run",      "run",            serve_run,        0},
    {"POST",   "/v1/sandboxes/{id}/cancel",   "interrupt",      serve_plain,      0},
    {"POST",   "/v1/sandboxes/{id}/reset",    "reset",          serve_plain,      0},
    {"POST",   "/v1/sandboxes/{id}/packages", "install",        serve_install,    0},
    {"GET",    "/v1/sandboxes/{id}/files",    "list",           serve_list_files, 0},
    {"GET",    "/v1/sandboxes/{id}/file",     "read",           serve_read_file,  0},
    {"PUT",    "/v1/sandboxes/{id}/file",     "write",          serve_write_file, 0},
    {"GET",    "/v1/approvals",               "list_approvals", serve_plain,      0},
    {"POST",   "/v1/approvals/{id}",          "decide",         serve_decision,   0},
    {"GET",    "/v1/logs",                    "logs",           serve_logs,       0},
    {"GET",    "/metrics",                    "metrics",        serve_metrics,    0},
    {"POST",   "/mcp",                        NULL,             serve_mcp,        RIGHT_RUN},
    {"DELETE", "/mcp",                        NULL,             serve_mcp_delete, RIGHT_RUN},
    {"GET",    "/healthz",                    NULL,             serve_health,     0},
    {"GET",    "/openapi.json",               NULL,             serve_web_file,   0},
    {"GET",    "/",                           NULL,             serve_web_file,   0},
    {"GET",    "/page.css",                   NULL,             serve_web_file,   0},
    {"GET",    "/page.js",                    NULL,             serve_web_file,   0},
    {"GET",    "/icon.svg",                   NULL,             serve_web_file,   0},
};
// clang-format on

enum right route_right(const struct route *route)
{
    return route->operation ? operation_type_find(route->operation)->right : route->right;
}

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
