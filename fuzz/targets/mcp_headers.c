/* A header that repeats a tool's name, and again as a name to be put in one. */
#include "harness.h"

#include "mcp/headers.h"

static char *header_for(const json_t *name)
{
    scoped_strings headers = {0};
    scoped_json request = json_pack("{ss s{sO}}", "method", "tools/call", "params", "name", name);
    headers_add_mirrors(request, NULL, &headers);
    struct span line = span_of(headers.items[1]);
    require(span_equals(take_until(&line, ' '), "Mcp-Name:"));
    return span_copy(line);
}

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    scoped_json name = value_from_text(span_of(text));
    scoped_json bytes = value_from_bytes(span_of(text));
    scoped_string header = header_for(name);
    scoped_string encoded = string_format("=?base64?%s?=", json_string_value(bytes));
    scoped_json is_utf8 = json_string(text);
    require(header_values_match(header, encoded) == (is_utf8 != NULL));
    if (header_values_match(text, "run_code"))
        require(!strcmp(text, "run_code") || !strcmp(text, "=?base64?cnVuX2NvZGU=?="));
}
