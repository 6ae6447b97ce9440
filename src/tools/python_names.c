#include "tools/python_names.h"

#include "tools/python_types.h"

#include <ctype.h>

static bool is_reserved(struct span word)
{
    static const char *const reserved[] = {
        "False", "None",  "True",     "__debug__", "and",    "as",   "assert", "async",  "await",
        "break", "class", "continue", "def",       "del",    "elif", "else",   "except", "finally",
        "for",   "from",  "global",   "if",        "import", "in",   "is",     "lambda", "nonlocal",
        "not",   "or",    "pass",     "raise",     "return", "try",  "while",  "with",   "yield",
    };
    for (size_t i = 0; i < COUNT(reserved); i++) {
        if (span_equals(word, reserved[i]))
            return true;
    }
    return false;
}

/* Only ASCII counts: Python would normalise other letters, and so change the name. */
static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

static bool is_identifier(struct span word)
{
    for (size_t i = 0; i < word.length; i++) {
        if (!is_word_byte(word.data[i]))
            return false;
    }
    return word.length && !isdigit((unsigned char)word.data[0]) && !is_reserved(word);
}

/* The objects of cloche_tools have private attributes of their own, and `aio`. */
static bool is_attribute(struct span word)
{
    return is_identifier(word) && word.data[0] != '_' && !span_equals(word, "aio");
}

static bool is_attribute_path(const char *name)
{
    struct span rest = span_of(name), word;
    while (span_split(&rest, '.', &word)) {
        if (!is_attribute(word))
            return false;
    }
    return is_attribute(rest);
}

void python_name_add_tool(const char *name, struct buffer *out)
{
    if (is_attribute_path(name)) {
        buffer_add_format(out, "tools.%s", name);
        return;
    }
    buffer_add_text(out, "tools[");
    python_add_string(name, out);
    buffer_add_byte(out, ']');
}

/* `taken` has every name in use as a key, and gets the new one. */
static json_t *new_alias(const char *name, json_t *taken)
{
    scoped_buffer alias = {0};
    if (isdigit((unsigned char)name[0]))
        buffer_add_byte(&alias, '_');
    for (const char *byte = name; *byte; byte++)
        buffer_add(&alias, is_word_byte(*byte) ? (struct span){byte, 1} : span_of("_"));
    if (!is_identifier(buffer_span(&alias)))
        buffer_add_byte(&alias, '_');
    while (json_object_get(taken, buffer_data(&alias)))
        buffer_add_format(&alias, "_%zu", json_object_size(taken));
    json_object_set(taken, buffer_data(&alias), json_true());
    return json_string(buffer_data(&alias));
}

json_t *python_names_of_parameters(const json_t *schema)
{
    json_t *parameters = json_object_get(schema, "properties"), *keywords = json_object(), *unused;
    scoped_json taken = json_copy(parameters);
    const char *name;
    json_object_foreach (parameters, name, unused) {
        json_object_set_new(keywords, name,
                            is_identifier(span_of(name)) ? json_string(name)
                                                         : new_alias(name, taken));
    }
    return keywords;
}
