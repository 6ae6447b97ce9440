#include "front/http/auth.h"

#include "front/http/routes.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <string.h>

/* A page can rebind its own name to this server, but it cannot have an address for a name. */
static bool is_own_host(const struct settings *settings, const char *host)
{
    bool is_v6 = host[0] == '[';
    scoped_string name =
        span_copy((struct span){host + is_v6, strcspn(host + is_v6, is_v6 ? "]" : ":")});
    struct in6_addr unused;
    bool is_own = inet_pton(is_v6 ? AF_INET6 : AF_INET, name, &unused) == 1;
    for (size_t i = 0; i < settings->names.count; i++)
        is_own |= strcasecmp(name, settings->names.items[i]) == 0;
    return is_own;
}

static const char *after(const char *text, const char *prefix)
{
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *plain = after(origin, "http://"),
               *named = plain ? plain : after(origin, "https://");
    return named && strcasecmp(named, host) == 0;
}

/* By their hashes, so that the time taken tells nothing, not even the length. */
static bool is_token(const char *given, const char *token)
{
    unsigned char hashes[2][crypto_hash_sha256_BYTES];
    if (!given || !token)
        return false;
    crypto_hash_sha256(hashes[0], (const unsigned char *)given, strlen(given));
    crypto_hash_sha256(hashes[1], (const unsigned char *)token, strlen(token));
    return sodium_memcmp(hashes[0], hashes[1], sizeof hashes[0]) == 0;
}

static void check_token(struct request *request, const char *path_token)
{
    const struct settings *settings = request->server->settings;
    const char *given =
        path_token ? path_token : after(request_header(request, "Authorization"), "Bearer ");
    enum right wanted = request->route ? route_right(request->route) : RIGHT_WATCH;
    unsigned held = is_token(given, settings->token)            ? RIGHT_WATCH | RIGHT_RUN
                    : is_token(given, settings->reviewer_token) ? RIGHT_WATCH | RIGHT_APPROVE
                                                                : 0;
    request->principal.rights = held;
    if (!wanted || wanted & held)
        return;
    if (!given)
        request_refuse(request, 401,
                       "a token is needed: send Authorization: Bearer TOKEN, or put /t/TOKEN "
                       "before the path");
    else if (!held)
        request_refuse(request, 401, "the token is wrong");
    else
        request_refuse(request, 403, "this needs the token in %s",
                       held & RIGHT_RUN ? REVIEWER_TOKEN_VARIABLE : TOKEN_VARIABLE);
}

bool auth_admit(struct request *request, const char *path_token)
{
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
    if (!host)
        request_refuse(request, 400, "the request has no Host header");
    else if (!is_own_host(request->server->settings, host))
        request_refuse(request, 403, "the Host '%.100s' is not this server's; see --server-name",
                       host);
    else if (origin && !is_same_origin(origin, host))
        request_refuse(request, 403, "the Origin '%.100s' is not this server's", origin);
    else
        check_token(request, path_token);
    return !request->status;
}
