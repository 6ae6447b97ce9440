#include "egress/proxy.h"

#include <string.h>

static const char *after_scheme(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark ? mark + 3 : url;
}

static bool is_proxy_url(const char *url)
{
    static const char *const schemes[] = {"",           "http://",   "https://",  "socks4://",
                                          "socks4a://", "socks5://", "socks5h://"};
    const char *rest = after_scheme(url), *at = strrchr(rest, '@');
    bool has_scheme = false;
    for (size_t i = 0; i < COUNT(schemes); i++)
        has_scheme |= strlen(schemes[i]) == (size_t)(rest - url) &&
                      strncasecmp(url, schemes[i], strlen(schemes[i])) == 0;
    scoped_string plain = string_format("http://%s", at ? at + 1 : rest);
    struct url parsed = {0};
    struct error unused;
    bool has_server = url_parse(plain, &parsed, &unused) == 0;
    string_cleanup(&parsed.path);
    /* In a login, these would move where another parser finds the host. */
    return has_scheme && has_server && (!at || rest + strcspn(rest, "/?#@ ") == at);
}

/* The first of `names` that is set. */
static int read_proxy(const struct network_settings *settings, const char *const *names,
                      const char **url, struct error *err)
{
    while (*names && !(*url = network_variable(settings, *names)))
        names++;
    if (*url && !is_proxy_url(*url))
        return fail_config(err, 0,
                           "the host's %s is not a proxy's URL, such as http://USER:PASSWORD@HOST:"
                           "PORT with any @, /, ? or # in the login written as %%XX",
                           *names);
    return 0;
}

int proxies_read(struct proxies *proxies, const struct network_settings *settings,
                 struct error *err)
{
    static const char *const http[] = {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", NULL};
    static const char *const others[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                         NULL};
    const char *exempt = network_variable(settings, "no_proxy");
    proxies->exempt = exempt ? exempt : network_variable(settings, "NO_PROXY");
    if (read_proxy(settings, http, &proxies->for_http, err) < 0)
        return -1;
    return read_proxy(settings, others, &proxies->for_others, err);
}

static bool exempts(struct span entry, const struct host_port *server,
                    const struct address *address)
{
    uint16_t port = server->port;
    if (!host_take_port(&entry, &port) || port != server->port)
        return false;
    scoped_string text = span_copy(entry);
    struct address_range range;
    struct host_name domain;
    if (address_parse_range(text, &range))
        return address && address_within(address, &range);
    if (strcmp(text, "*") == 0)
        return true;
    return host_name_parse(span_of(text + strspn(text, "*.")), &domain) &&
           (strcmp(server->host.text, domain.text) == 0 ||
            host_name_is_beneath(server->host.text, domain.text));
}

const char *proxies_choose(const struct proxies *proxies, const struct host_port *server,
                           const struct address *address, bool is_plain_http)
{
    for (struct span rest = span_of(proxies->exempt ? proxies->exempt : ""); rest.length;) {
        if (exempts(span_take(&rest, strcspn(rest.data, ", ")), server, address))
            return NULL;
        span_take(&rest, 1);
    }
    return is_plain_http ? proxies->for_http : proxies->for_others;
}

char *proxy_credential(const char *url)
{
    struct span rest = span_of(after_scheme(url)), written;
    if (!span_split(&rest, '@', &written))
        return NULL;
    scoped_buffer login = {0};
    url_decode(written, &login);
    if (!memchr(written.data, ':', written.length))
        buffer_add_byte(&login, ':');
    scoped_json encoded = value_from_bytes(buffer_span(&login));
    return value_to_name(encoded);
}
