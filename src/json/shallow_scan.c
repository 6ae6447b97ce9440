#include "json/shallow_scan.h"

#define STRING_BYTES 256
#define TEXT_BYTES (16 * KIB)

static void keep(struct shallow_scan *scan, struct span bytes)
{
    if (scan->depth <= 1 && scan->text.length < TEXT_BYTES)
        buffer_add(&scan->text, bytes);
}

static void end_string(struct shallow_scan *scan)
{
    struct span string = buffer_span(&scan->string);
    scoped_json readable = scan->depth == 1 ? value_try_parse(string) : NULL;
    keep(scan, readable ? string : span_of("0"));
    buffer_consume(&scan->string, string.length);
    scan->is_in_string = false;
}

static void add_to_string(struct shallow_scan *scan, char byte)
{
    if (scan->string.length < STRING_BYTES)
        buffer_add_byte(&scan->string, byte);
    if (byte == '"' && !scan->is_escaped)
        end_string(scan);
    scan->is_escaped = byte == '\\' && !scan->is_escaped;
}

static void add_byte(struct shallow_scan *scan, char byte)
{
    if (scan->is_in_string) {
        add_to_string(scan, byte);
    } else if (byte == '"') {
        buffer_add_byte(&scan->string, byte);
        scan->is_in_string = true;
    } else if (byte == '{' || byte == '[') {
        keep(scan, span_of(scan->depth ? "0" : "{"));
        scan->depth++;
    } else if (byte == '}' || byte == ']') {
        scan->depth -= scan->depth > 0;
    } else if (scan->depth) {
        keep(scan, (struct span){&byte, 1});
    }
}

void shallow_scan_add(struct shallow_scan *scan, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        add_byte(scan, bytes.data[i]);
}

json_t *shallow_scan_finish(struct shallow_scan *scan)
{
    if (scan->is_in_string)
        end_string(scan);
    buffer_add_byte(&scan->text, '}');
    json_t *object = value_try_parse(buffer_span(&scan->text));
    buffer_free(&scan->text);
    buffer_free(&scan->string);
    *scan = (struct shallow_scan){0};
    return object;
}
