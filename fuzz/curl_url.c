#include "curl_url.h"

#include "egress/address.h"
#include "harness.h"

char *curl_part(const char *url, CURLUPart part)
{
    CURLU *parts = curl_url();
    char *found = NULL;
    if (curl_url_set(parts, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME | CURLU_GUESS_SCHEME) == 0)
        curl_url_get(parts, part, &found, 0);
    char *copy = found ? string_copy(found) : NULL;
    curl_free(found);
    curl_url_cleanup(parts);
    return copy;
}

void require_curl_finds(const char *url, const struct host_port *server)
{
    scoped_string host = curl_part(url, CURLUPART_HOST);
    scoped_string port = curl_part(url, CURLUPART_PORT);
    struct address address;
    struct host_name name;
    if (!host)
        return;
    require(!port || strtoul(port, NULL, 10) == server->port);
    if (address_parse(host, &address))
        require(strcmp(address_format(&address).text, server->host.text) == 0);
    else
        require(host_name_parse(span_of(host), &name) && !strcmp(name.text, server->host.text));
}
