#include "json/value.h"

#include "base/text.h"
#include "json/lossless.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define PREVIEW_MAX 80

static void *allocate(size_t size)
{
    return memory_resize(NULL, 1, size);
}

void value_abort_without_memory(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *value_parse(struct span text, struct error *err)
{
    scoped_buffer escaped = {0};
    if (lossless_escape(text, &escaped, err) < 0)
        return NULL;
    json_error_t problem;
    json_t *value = json_loadb(buffer_data(&escaped), escaped.length,
                               JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (!value) {
        scoped_buffer reason = {0};
        lossless_unescape(span_of(problem.text), &reason);
        error_set(err, ERROR_CONFIG, 0, "malformed JSON on line %d: %s", problem.line,
                  buffer_data(&reason));
    }
    return value;
}

json_t *value_try_parse(struct span text)
{
    struct error unused;
    return text.length ? value_parse(text, &unused) : NULL;
}

static int collect(const char *bytes, size_t length, void *buffer)
{
    buffer_add(buffer, (struct span){bytes, length});
    return 0;
}

void value_dump(const json_t *value, struct buffer *out)
{
    scoped_buffer escaped = {0};
    size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15);
    if (json_dump_callback(value ? value : json_null(), collect, &escaped, flags) < 0)
        abort(); /* only memory can be lacking */
    lossless_unescape(buffer_span(&escaped), out);
}

void value_dump_line(const json_t *value, struct buffer *out)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    text_escape_terminal(out, buffer_span(&text));
    buffer_add_byte(out, '\n');
}

char *value_preview(const json_t *value)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    int length = PREVIEW_MAX;
    if (text.length <= PREVIEW_MAX)
        return string_copy(buffer_data(&text));
    while (text_is_continuation(buffer_data(&text)[length]))
        length--;
    return string_format("%.*s...", length, buffer_data(&text));
}

/* The spelling of an escaped number (see lossless.h), or NULL. */
static const char *number_text(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t length = strlen(LOSSLESS_NUMBER);
    return text && strncmp(text, LOSSLESS_NUMBER, length) == 0 ? text + length : NULL;
}

enum value_type value_type(const json_t *value)
{
    static const enum value_type types[] = {
        [JSON_OBJECT] = VALUE_OBJECT,   [JSON_ARRAY] = VALUE_ARRAY, [JSON_STRING] = VALUE_STRING,
        [JSON_INTEGER] = VALUE_INTEGER, [JSON_REAL] = VALUE_NUMBER, [JSON_TRUE] = VALUE_BOOLEAN,
        [JSON_FALSE] = VALUE_BOOLEAN,   [JSON_NULL] = VALUE_NULL,
    };
    const char *number = number_text(value);
    if (number)
        return strpbrk(number, ".eE") ? VALUE_NUMBER : VALUE_INTEGER;
    return value ? types[json_typeof(value)] : VALUE_NULL;
}

const char *value_type_name(enum value_type type)
{
    static const char *const names[] = {
        [VALUE_NULL] = "null",     [VALUE_BOOLEAN] = "boolean", [VALUE_INTEGER] = "integer",
        [VALUE_NUMBER] = "number", [VALUE_STRING] = "string",   [VALUE_ARRAY] = "array",
        [VALUE_OBJECT] = "object",
    };
    return names[type];
}

double value_number(const json_t *value)
{
    const char *number = number_text(value);
    if (number)
        return strtod(number, NULL);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

size_t value_length(const json_t *string)
{
    size_t count = 0;
    for (struct span rest = span_of(json_string_value(string)); rest.length; count++)
        lossless_next_character(&rest);
    return count;
}

bool value_is(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

const char *value_text(const json_t *value)
{
    return value_type(value) == VALUE_STRING ? json_string_value(value) : "";
}

void value_add_text(const json_t *value, struct buffer *out)
{
    const char *rest = value_text(value);
    for (const char *mark; (mark = strstr(rest, LOSSLESS_MARK));) {
        struct span escaped = {mark, strnlen(mark, LOSSLESS_MARK_LENGTH + 4)};
        uint32_t character = lossless_next_character(&escaped);
        buffer_add(out, (struct span){rest, (size_t)(mark - rest)});
        text_add_character(out, character >> 11 == 0xD800 >> 11 ? TEXT_REPLACEMENT : character);
        rest = escaped.data;
    }
    buffer_add_text(out, rest);
}

json_t *value_from_bytes(struct span bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.length, sodium_base64_VARIANT_ORIGINAL);
    scoped_string text = memory_new(size);
    return json_string_nocheck(sodium_bin2base64(text, size, (const unsigned char *)bytes.data,
                                                 bytes.length, sodium_base64_VARIANT_ORIGINAL));
}

bool value_add_bytes(const json_t *value, struct buffer *out)
{
    struct span text = span_of(value_text(value));
    scoped_string bytes = memory_new(text.length + 1);
    size_t length;
    if (value_type(value) != VALUE_STRING ||
        sodium_base642bin((unsigned char *)bytes, text.length, text.data, text.length, " \r\n",
                          &length, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return false;
    buffer_add(out, (struct span){bytes, length});
    return true;
}

static json_t *string_from(struct span bytes, bool keep_bad_bytes)
{
    scoped_buffer content = {0};
    while (bytes.length) {
        const char *start = bytes.data;
        int32_t character = text_next(&bytes);
        if (character >= 0 || !keep_bad_bytes) {
            lossless_add_character(&content,
                                   character < 0 ? TEXT_REPLACEMENT : (uint32_t)character);
            continue;
        }
        for (; start < bytes.data; start++)
            lossless_add_character(&content, 0xDC00U + (unsigned char)*start);
    }
    return json_stringn_nocheck(buffer_data(&content), content.length);
}

json_t *value_from_text(struct span text)
{
    return string_from(text, false);
}

json_t *value_from_name(struct span name)
{
    return string_from(name, true);
}

json_t *value_from_names(const struct strings *names)
{
    json_t *list = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, value_from_name(span_of(names->items[i])));
    return list;
}

char *value_key_to_name(const char *key)
{
    scoped_buffer name = {0};
    for (struct span rest = span_of(key); rest.length;) {
        uint32_t character = lossless_next_character(&rest);
        if (character >= 0xDC80 && character <= 0xDCFF)
            buffer_add_byte(&name, (char)(character - 0xDC00));
        else if (character == 0 || (character >= 0xD800 && character <= 0xDFFF))
            return NULL;
        else
            text_add_character(&name, character);
    }
    return string_copy(buffer_data(&name));
}

char *value_to_name(const json_t *value)
{
    return value_type(value) == VALUE_STRING ? value_key_to_name(json_string_value(value)) : NULL;
}

json_t *value_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

size_t value_count(const json_t *value, bool (*passes)(const json_t *value))
{
    size_t count = passes(value);
    const char *key;
    const json_t *part;
    json_object_foreach ((json_t *)value, key, part)
        count += value_count(part, passes);
    for (size_t i = 0; i < json_array_size(value); i++)
        count += value_count(json_array_get(value, i), passes);
    return count;
}

void value_suggest_key(const json_t *object, const char *word, struct error *err)
{
    struct suggestion suggestion = {.word = word};
    const char *key;
    const json_t *unused;
    json_object_foreach ((json_t *)object, key, unused)
        suggestion_consider(&suggestion, key);
    suggestion_offer(&suggestion, "", err);
}

int value_check_keys(const json_t *object, const char *const *known, struct error *err)
{
    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)object, key, member) {
        if (text_is_listed(key, known))
            continue;
        struct suggestion suggestion = {.word = key};
        suggestion_consider_list(&suggestion, known);
        error_set(err, ERROR_CONFIG, 0, "unknown key '%.100s'", key);
        suggestion_offer(&suggestion, "", err);
        return -1;
    }
    return 0;
}
