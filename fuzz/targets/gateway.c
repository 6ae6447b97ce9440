/* A request to a gateway: a line with its method, one with its target, and its headers. */
#include "harness.h"

#include "curl_url.h"
#include "egress/gateway/gateway.h"
#include "http/stream.h"

#define SETTING \
    "{\"url\": \"https://api.example/base\", \"headers\": {\"Authorization\": \"Bearer " \
    "secret\"}, \"methods\": [\"get\", \"POST\"], \"paths\": [\"/v1/chat\"]}"
#define PREFIX "/base/v1/chat"

/* However often a server decodes it, and whichever way its slashes lean. */
static void require_no_traversal(const char *path)
{
    scoped_buffer decoded = {0};
    scoped_string closed = string_format("%s/", path);
    for (char *slash = closed; (slash = strchr(slash, '\\'));)
        *slash = '/';
    require(!strstr(closed, "/../") && !strstr(closed, "/..;") && !strpbrk(closed, "\r\n"));
    url_decode(span_of(path), &decoded);
    if (decoded.length < strlen(path))
        require_no_traversal(buffer_data(&decoded));
}

static void check_request(const struct gateway *gateway, const char *method, const char *target)
{
    struct error err;
    if (gateway_admit(gateway, method, target, &err) < 0)
        return;
    require(strcmp(method, "GET") == 0 || strcmp(method, "POST") == 0);
    scoped_string url = string_format("https://api.example%s%s", gateway->url.path, target);
    scoped_string path = curl_part(url, CURLUPART_PATH);
    require_curl_finds(url, &gateway->url.server);
    require(path && (!strcmp(path, PREFIX) || !strncmp(path, PREFIX "/", strlen(PREFIX "/"))));
    require_no_traversal(path);
}

static void check_header(const struct gateway *gateway, struct span name, struct span value)
{
    static const char *const kept_back[] = {"authorization", "host", "content-length",
                                            "transfer-encoding", "accept-encoding"};
    if (!gateway_passes_header(gateway, name, value))
        return;
    scoped_string key = span_copy(name);
    require(strlen(key) == name.length && !strpbrk(key, " \t\r\n:;"));
    require(!holds(value, "\r") && !memchr(value.data, '\0', value.length));
    for (size_t i = 0; i < COUNT(kept_back); i++)
        require(strcasecmp(key, kept_back[i]) != 0);
}

void fuzz(struct span input)
{
    static struct gateway gateway;
    if (!gateway.url.path) {
        struct error err;
        scoped_json setting = json_string(SETTING);
        require(gateway_read(&gateway, "api", setting, &(struct network_settings){0}, &err) == 0);
    }
    scoped_string method = take_text(&input);
    scoped_string target = take_text(&input);
    check_request(&gateway, method, target);
    for (struct span name, value; http_next_header(&input, &name, &value);)
        check_header(&gateway, name, value);
}
