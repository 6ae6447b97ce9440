#include "json/shallow_scan.h"

#define STRING_BYTES 256
#define TEXT_BYTES (16 * KIB)

static void keep(struct outline *outline, struct span bytes)
{
    if (outline->depth <= 1 && outline->text.length < TEXT_BYTES)
        buffer_add(&outline->text, bytes);
}

static void end_string(struct outline *outline)
{
    struct error unused;
    struct span string = buffer_span(&outline->string);
    scoped_json readable = outline->depth == 1 ? value_parse(string, &unused) : NULL;
    keep(outline, readable ? string : span_of("0"));
    buffer_consume(&outline->string, string.length);
    outline->is_in_string = false;
}

static void add_to_string(struct outline *outline, char byte)
{
    if (outline->string.length < STRING_BYTES)
        buffer_add_byte(&outline->string, byte);
    if (byte == '"' && !outline->is_escaped)
        end_string(outline);
    outline->is_escaped = byte == '\\' && !outline->is_escaped;
}

static void add_byte(struct outline *outline, char byte)
{
    if (outline->is_in_string) {
        add_to_string(outline, byte);
    } else if (byte == '"') {
        buffer_add_byte(&outline->string, byte);
        outline->is_in_string = true;
    } else if (byte == '{' || byte == '[') {
        keep(outline, span_of(outline->depth ? "0" : "{"));
        outline->depth++;
    } else if (byte == '}' || byte == ']') {
        outline->depth -= outline->depth > 0;
    } else if (outline->depth) {
        keep(outline, (struct span){&byte, 1});
    }
}

void outline_add(struct outline *outline, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        add_byte(outline, bytes.data[i]);
}

json_t *outline_finish(struct outline *outline)
{
    struct error unused;
    if (outline->is_in_string)
        end_string(outline);
    buffer_add_byte(&outline->text, '}');
    json_t *object = value_parse(buffer_span(&outline->text), &unused);
    buffer_free(&outline->text);
    buffer_free(&outline->string);
    *outline = (struct outline){0};
    return object;
}
