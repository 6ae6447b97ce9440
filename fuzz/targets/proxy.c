/* Three lines: the host's proxy, its no_proxy, and a server's name. */
#include "harness.h"

#include "curl_url.h"
#include "egress/proxy.h"

/* libcurl is given the URL as it is, and must find the server that follows the login. */
static void check_url(const char *proxy)
{
    const char *at = strrchr(proxy, '@'), *mark = strstr(proxy, "://");
    scoped_string plain = string_format("http://%s", at ? at + 1 : mark ? mark + 3 : proxy);
    struct url url = {0};
    struct error err;
    require(url_parse(plain, &url, &err) == 0);
    free(url.path);
    require_curl_finds(proxy, &url.server);
    scoped_string login = proxy_credential(proxy);
    require(!login == !at && (!login || login[0]));
}

void fuzz(struct span input)
{
    scoped(network_settings_free) struct network_settings settings = {.has_host_env = true};
    scoped_string proxy = take_text(&input);
    scoped_string exempt = take_text(&input);
    network_set_variable(&settings, string_format("all_proxy=%s", proxy));
    network_set_variable(&settings, string_format("no_proxy=%s", exempt));
    struct proxies proxies = {0};
    struct error err;
    if (proxies_read(&proxies, &settings, &err) < 0 || !proxy[0])
        return;
    check_url(proxy);
    struct host_port server = {.port = PORT_HTTPS};
    struct address address;
    if (!host_name_parse(input, &server.host) || !address_parse("10.1.2.3", &address))
        return;
    const char *chosen = proxies_choose(&proxies, &server, &address, false);
    require(chosen ? strcmp(chosen, proxy) == 0 : exempt[0] != '\0');
    require(!chosen || proxies_choose(&proxies, &server, NULL, true));
}
