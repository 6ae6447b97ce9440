/* A request to `cloche serve`, in five lines: method, target, Host, Origin and Authorization. */
#include "harness.h"

#include "front/http/auth.h"
#include "front/http/routes.h"
#include "front/http/uri.h"

#include <fnmatch.h>

static const char *host, *origin, *authorization;

const char *__wrap_request_header(const struct request *request, const char *name)
{
    const char *value = !strcmp(name, "Host")     ? host
                        : !strcmp(name, "Origin") ? origin
                                                  : authorization;
    return value[0] ? value : NULL;
}

void __wrap_request_refuse(struct request *request, unsigned status, const char *format, ...)
{
    request->status = status;
}

/* Whoever registers a name can point it at this server. */
static bool could_be_registered(const char *name)
{
    return fnmatch("+([a-z0-9-]).+([a-z0-9.-])[a-z]?(:*([0-9]))", name,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool gave(const char *token, const struct uri *target)
{
    return target->token ? strcmp(target->token, token) == 0
                         : strncasecmp(authorization, "Bearer ", 7) == 0 &&
                               strcmp(authorization + 7, token) == 0;
}

void fuzz(struct span input)
{
    static char *names[] = {"localhost"};
    static struct settings settings = {
        .names = {names, COUNT(names)}, .token = "client", .reviewer_token = "reviewer"};
    static struct server server = {.settings = &settings};
    scoped_strings lines = {0};
    while (lines.count < 5)
        strings_add(&lines, take_text(&input));
    host = lines.items[2];
    origin = lines.items[3];
    authorization = lines.items[4];
    scoped(uri_free) struct uri target = uri_parse(lines.items[1]);
    scoped_string id = NULL;
    const struct route *route = route_find(lines.items[0], &target.segments, &id);
    struct request request = {.server = &server, .route = route};
    require(!id == !(route && strstr(route->path, "{id}")));
    if (!auth_admit(&request, target.token))
        return;
    require(host[0] && (strlen(host) > 40 || !could_be_registered(host)));
    require(!origin[0] || strcasecmp(strstr(origin, "://") + 3, host) == 0);
    enum right right = route ? route_right(route) : RIGHT_WATCH;
    bool is_client = gave("client", &target), is_reviewer = gave("reviewer", &target);
    require(!right || (is_client && right != RIGHT_APPROVE) || (is_reviewer && right != RIGHT_RUN));
    require(!(request.principal.rights & RIGHT_HOST));
}
