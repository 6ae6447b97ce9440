#include "gate/replay/identity.h"

#include "json/decimal.h"

#include <ctype.h>
#include <string.h>

/* A time has this many digits, and a uuid or a random token this many hexadecimal ones. */
#define GENERATED_DIGITS 10
#define GENERATED_HEX_DIGITS 24
/* Longer text is prose, and names nothing. */
#define NAME_BYTES_MAX 256

/* With dots, a name leads into an argument. */
static json_t *member_at(const json_t *args, const char *path)
{
    json_t *whole = json_object_get(args, path);
    const char *dot = strchr(path, '.');
    if (whole || !dot)
        return whole;
    return member_at(json_object_getn(args, path, (size_t)(dot - path)), dot + 1);
}

struct digest identity_key(const struct tool *tool, const json_t *args)
{
    scoped_json key = json_object();
    const char *name;
    for (size_t i = 0; (name = json_string_value(json_array_get(tool->key, i))); i++)
        json_object_set(key, name, member_at(args, name) ?: json_null());
    return fingerprint_digest(tool->name, key);
}

static bool may_be_generated(const json_t *value)
{
    if (json_string_length(value) > NAME_BYTES_MAX)
        return true;
    scoped_buffer text = {0};
    size_t digits = 0, hex_digits = 0;
    value_dump(value, &text);
    for (const char *at = buffer_data(&text); *at && hex_digits < GENERATED_HEX_DIGITS; at++) {
        digits += isdigit((unsigned char)*at) != 0;
        hex_digits += isxdigit((unsigned char)*at) != 0;
    }
    return digits >= GENERATED_DIGITS || hex_digits >= GENERATED_HEX_DIGITS;
}

/* In the order of the keys of `order`. */
static json_t *first_value(json_t *value, json_t *order, bool must_be_stable)
{
    if (json_is_array(value))
        return first_value(json_array_get(value, 0), NULL, must_be_stable);
    if (!json_is_object(value) || json_object_get(value, "$cloche"))
        return !value || json_is_null(value) || (must_be_stable && may_be_generated(value)) ? NULL
                                                                                            : value;
    const char *name;
    const json_t *unused;
    json_object_foreach (order ?: value, name, unused) {
        json_t *found = first_value(json_object_get(value, name), NULL, must_be_stable);
        if (found)
            return found;
    }
    return NULL;
}

/* A value that looks newly generated may still be something like an order's id, so both the first
 * value and the first stable one count. */
void identity_add_likeness(const struct tool *tool, json_t *args, struct fingerprints *set)
{
    json_t *order = json_object_get(tool->schema, "properties");
    json_t *first = first_value(args, order, false), *stable = first_value(args, order, true);
    fingerprints_add(set, FINGERPRINT_LIKENESS,
                     fingerprint_digest(tool->name, stable ?: json_null()));
    if (first != stable && json_string_length(first) <= NAME_BYTES_MAX)
        fingerprints_add(set, FINGERPRINT_LIKENESS, fingerprint_digest(tool->name, first));
}

/* A number that comes first says which thing is meant, and a later one how much. */
struct digest identity_subject(const struct tool *tool, json_t *args)
{
    json_t *parameters = json_object_get(tool->schema, "properties") ?: args, *value;
    const char *first = json_object_iter_key(json_object_iter(parameters)), *name;
    scoped_json subject = json_object();
    json_object_foreach (args, name, value) {
        enum value_type type = value_type(value);
        if ((first && strcmp(name, first) == 0) ||
            !(type == VALUE_INTEGER || type == VALUE_NUMBER || decimal_is(value)))
            json_object_set(subject, name, value);
    }
    return fingerprint_digest(tool->name, subject);
}
