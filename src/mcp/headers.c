#include "mcp/headers.h"

#include <ctype.h>
#include <string.h>

#define MARK "x-mcp-header"
#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

bool header_is_name(const char *name)
{
    for (const char *byte = name; *byte; byte++) {
        if (!isalnum((unsigned char)*byte) && !strchr("!#$%&'*+-.^_`|~", *byte))
            return false;
    }
    return name[0];
}

/* A map under that key is the schema of a property that happens to have the name. */
static bool is_marked(const json_t *schema)
{
    const json_t *mark = json_object_get(schema, MARK);
    return mark && !json_is_object(mark);
}

/* Makes a key in `names` of each mark that is well formed and well placed, in lower case. */
static void collect_marks(const json_t *schema, json_t *names)
{
    const char *key;
    const json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), key, property) {
        const json_t *type = json_object_get(property, "type");
        scoped_string name = string_copy(value_text(json_object_get(property, MARK)));
        for (char *byte = name; *byte; byte++)
            *byte = (char)tolower((unsigned char)*byte);
        if (header_is_name(name) &&
            (value_is(type, "string") || value_is(type, "integer") || value_is(type, "boolean")))
            json_object_set(names, name, json_true());
        collect_marks(property, names);
    }
}

int headers_check_marks(const json_t *schema, struct error *err)
{
    scoped_json names = json_object();
    collect_marks(schema, names);
    if (json_object_size(names) != value_count(schema, is_marked))
        return fail_config(err, 0, "an " MARK " is malformed, misplaced or used twice");
    return 0;
}

static bool can_go_plain(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!isprint((unsigned char)text.data[i]))
            return false;
    }
    return text.length && text.data[0] != ' ' && text.data[text.length - 1] != ' ' &&
           strncmp(text.data, ENCODED_START, strlen(ENCODED_START)) != 0;
}

static void add_header(struct strings *headers, const char *prefix, const char *name,
                       const json_t *value)
{
    scoped_buffer text = {0};
    if (value_type(value) == VALUE_STRING)
        value_add_text(value, &text);
    else
        value_dump(value, &text);
    bool is_plain = can_go_plain(buffer_span(&text));
    scoped_json encoded = is_plain ? NULL : value_from_bytes(buffer_span(&text));
    strings_add_format(headers, is_plain ? "%s%s: %s" : "%s%s: " ENCODED_START "%s" ENCODED_END,
                       prefix, name, is_plain ? buffer_data(&text) : json_string_value(encoded));
}

static void add_arguments(const json_t *schema, const json_t *arguments, struct strings *headers)
{
    const char *key;
    const json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), key, property) {
        const json_t *argument = value_member(arguments, key);
        if (argument && is_marked(property))
            add_header(headers, "Mcp-Param-", value_text(json_object_get(property, MARK)),
                       argument);
        add_arguments(property, argument, headers);
    }
}

void headers_add_mirrors(const json_t *request, const json_t *schema, struct strings *headers)
{
    const json_t *params = json_object_get(request, "params");
    const json_t *name = json_object_get(params, "name");
    add_header(headers, "Mcp-", "Method", json_object_get(request, "method"));
    if (name)
        add_header(headers, "Mcp-", "Name", name);
    add_arguments(schema, json_object_get(params, "arguments"), headers);
}

static bool add_decoded(const char *value, struct buffer *out)
{
    size_t length = strlen(value), start = strlen(ENCODED_START), end = strlen(ENCODED_END);
    if (length < start + end || strncmp(value, ENCODED_START, start) != 0 ||
        strcmp(value + length - end, ENCODED_END) != 0) {
        buffer_add_text(out, value);
        return true;
    }
    scoped_json encoded = value_from_text((struct span){value + start, length - start - end});
    return value_add_bytes(encoded, out);
}

bool header_values_match(const char *one, const char *other)
{
    scoped_buffer first = {0};
    scoped_buffer second = {0};
    return add_decoded(one, &first) && add_decoded(other, &second) &&
           first.length == second.length &&
           memcmp(buffer_data(&first), buffer_data(&second), first.length) == 0;
}
