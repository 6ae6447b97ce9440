/* A name, an address, a range or a URL. */
#include "harness.h"

#include "curl_url.h"
#include "egress/address.h"
#include "egress/host.h"

#include <arpa/inet.h>

static void check_name(struct span text)
{
    struct host_name name, again;
    struct in_addr address;
    struct error err;
    if (!host_name_parse(text, &name)) {
        require(host_name_read(text, &name, &err) < 0);
        return;
    }
    require(!inet_aton(name.text, &address));
    require(host_name_parse(span_of(name.text), &again) && strcmp(name.text, again.text) == 0);
    scoped_string url = string_format("http://%s/", name.text);
    scoped_string host = curl_part(url, CURLUPART_HOST);
    require(host && strcmp(host, name.text) == 0);
    if (host_name_read(text, &again, &err) == 0)
        require(strcmp(name.text, "localhost") != 0);
}

static void check_range(const char *text)
{
    struct address_range range;
    struct address again;
    if (!address_parse_range(text, &range))
        return;
    require(range.bits <= ADDRESS_BITS && address_within(&range.first, &range));
    require(address_parse(address_format(&range.first).text, &again));
    require(memcmp(&again, &range.first, sizeof again) == 0);
    if (strncmp(text, "127.", 4) == 0)
        require(address_special_kind(&again));
}

static void check_url(const char *text)
{
    struct url url = {0};
    struct error err;
    if (url_parse(text, &url, &err) < 0)
        return;
    free(url.path);
    require_curl_finds(text, &url.server);
}

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    check_name(input);
    check_range(text);
    check_url(text);
}
