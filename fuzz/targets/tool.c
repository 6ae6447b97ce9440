/* A list of a tool's definition, as a server gives it, and the arguments of a call to it. */
#include "harness.h"

#include "mcp/headers.h"
#include "tools/stubs.h"

#include <ctype.h>

/* All that follows the signature is comments, so a description cannot pass for another stub. */
static void check_stub(const struct toolset *tools)
{
    scoped_buffer stub = {0};
    stubs_add(tools, &stub);
    scoped_json is_utf8 = json_stringn(buffer_data(&stub), stub.length);
    struct span rest = buffer_span(&stub);
    require(is_utf8 && stub.length < 64 * KIB && !holds(rest, "\r"));
    for (take_line(&rest); rest.length; take_line(&rest))
        require(span_equals(span_take(&rest, 6), "    # "));
}

static void check_headers(const struct tool *tool, json_t *arguments)
{
    struct error err;
    if (headers_check_marks(tool->schema, &err) < 0)
        return;
    scoped_strings headers = {0};
    scoped_json request = json_pack("{ss s{ss sO?}}", "method", "tools/call", "params", "name",
                                    tool->name, "arguments", arguments);
    headers_add_mirrors(request, tool->schema, &headers);
    for (size_t i = 0; i < headers.count; i++) {
        const char *line = headers.items[i];
        scoped_string name = span_copy((struct span){line, strcspn(line, ":")});
        require(header_is_name(name));
        for (; *line; line++)
            require(isprint((unsigned char)*line));
    }
}

void fuzz(struct span input)
{
    scoped_json list = parsed(input);
    scoped(toolset_free) struct toolset tools = {0};
    struct error err;
    if (toolset_add(&tools, json_array_get(list, 0), NULL, NULL, &err) < 0)
        return;
    scoped_json described = toolset_describe(&tools);
    require_writable(described);
    check_stub(&tools);
    check_headers(&tools.items[0], json_array_get(list, 1));
}
