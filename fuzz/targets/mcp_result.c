/* The result of an MCP server's tool. No part of it may pass for one of our tagged values. */
#include "harness.h"

#include "mcp/content.h"
#include "json/tags.h"

static void require_untagged(json_t *value)
{
    const char *key;
    json_t *part;
    require(!json_object_get(value, "$cloche"));
    json_object_foreach (value, key, part)
        require_untagged(part);
    for (size_t i = 0; i < json_array_size(value); i++)
        require_untagged(json_array_get(value, i));
}

void fuzz(struct span input)
{
    scoped_json result = parsed(input);
    scoped_buffer answer = {0};
    scoped_buffer plain = {0};
    struct error err;
    enum tool_outcome outcome = content_add_answer(result, &answer);
    require(answer.length);
    if (outcome != TOOL_RETURNED)
        return;
    scoped_json value = value_parse(buffer_span(&answer), &err);
    require(value || strstr(err.message, "nested"));
    require_untagged(value);
    tags_unescape(buffer_span(&answer), &plain);
    scoped_json back = parsed(buffer_span(&plain));
    const json_t *structured = value_member(result, "structuredContent");
    require(!structured || json_equal(back, structured));
}
