/* The target of a request to `cloche serve`, and again as a segment and a parameter of one. */
#include "harness.h"

#include "front/http/uri.h"

static void check_encoded(const char *text)
{
    scoped_buffer encoded = {0};
    for (const char *byte = text; *byte; byte++)
        buffer_add_format(&encoded, "%%%02x", (unsigned char)*byte);
    scoped_string line = string_format("/a/%s?b=%s", buffer_data(&encoded), buffer_data(&encoded));
    scoped(uri_free) struct uri target = uri_parse(line);
    require(target.segments.count == 2 && strcmp(target.segments.items[1], text) == 0);
    scoped_string value = uri_parameter(target.query, "b");
    require(value && strcmp(value, text) == 0);
}

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    scoped(uri_free) struct uri target = uri_parse(text);
    scoped_string value = uri_parameter(target.query, "path");
    require(target.is_valid == (target.segments.count > 0));
    require(!target.token || strncmp(text, "/t/", 3) == 0);
    require(!value || strstr(text, "?"));
    check_encoded(text);
}
