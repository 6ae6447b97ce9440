#include "json/schema.h"

#include "base/text.h"
#include "json/shield.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A schema can refer to itself, and anyOf within that can take exponential time. */
#define DEPTH_MAX (4 * JSON_DEPTH_MAX)
#define STEPS_MAX (8L * JSON_VALUES_MAX)

struct checker {
    const json_t *root;
    long steps;
    int depth;
    struct error *err;
};

/* A value, and the way to it from the top. */
struct place {
    const json_t *value;
    const struct place *parent;
    const char *key; /* NULL in an array */
    size_t index;
};

static int check(struct checker *checker, const json_t *schema, const struct place *place);

static void describe_place(const struct place *place, struct buffer *out)
{
    if (!place->parent)
        return;
    describe_place(place->parent, out);
    if (place->key)
        buffer_add_format(out, "%s%.100s", out->length ? "." : "", place->key);
    else
        buffer_add_format(out, "[%zu]", place->index);
}

/* Puts the place before the message that was just set. */
static int fail_at(struct checker *checker, const struct place *place)
{
    scoped_buffer where = {0};
    describe_place(place, &where);
    return where.length ? fail_within(checker->err, "%s", buffer_data(&where)) : -1;
}

#define mismatch(checker, place, ...) \
    (error_set((checker)->err, ERROR_CONFIG, 0, __VA_ARGS__), fail_at(checker, place))

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool has_tag(const json_t *value, const char *tag)
{
    return is_text(json_object_get(value, "$cloche"), tag);
}

static enum value_type type_of(const json_t *value)
{
    if (has_tag(value, "int"))
        return VALUE_INTEGER;
    if (has_tag(value, "float"))
        return VALUE_NUMBER;
    return has_tag(value, "str") || has_tag(value, "bytes") ? VALUE_STRING : value_type(value);
}

static bool is_numeric(const json_t *value)
{
    return type_of(value) == VALUE_INTEGER || type_of(value) == VALUE_NUMBER;
}

static double number_of(const json_t *value)
{
    const char *data = json_string_value(json_object_get(value, "data"));
    if (data && has_tag(value, "int"))
        return data[0] == '-' ? -INFINITY : INFINITY;
    return data && has_tag(value, "float") ? strtod(data, NULL) : value_number(value);
}

static bool has_type(const json_t *schema, const json_t *name, const json_t *value)
{
    enum value_type type = type_of(value);
    if (has_tag(value, "bytes") && !is_text(json_object_get(schema, "format"), "binary"))
        return false;
    if (is_text(name, value_type_name(type)))
        return true;
    if (is_text(name, "number"))
        return type == VALUE_INTEGER;
    double number = value_number(value);
    return is_text(name, "integer") && isfinite(number) && floor(number) == number;
}

static int check_type(struct checker *checker, const json_t *schema, const struct place *place)
{
    const json_t *types = json_object_get(schema, "type"), *name;
    if (!types || has_type(schema, types, place->value))
        return 0;
    scoped_buffer expected = {0};
    size_t i;
    json_array_foreach (types, i, name) {
        if (!json_is_string(name) || has_type(schema, name, place->value))
            return 0;
        buffer_add_format(&expected, "%s%s", i ? " or " : "", json_string_value(name));
    }
    return mismatch(checker, place, "expected %s, got %s",
                    json_is_string(types) ? json_string_value(types) : buffer_data(&expected),
                    has_tag(place->value, "bytes") ? "bytes"
                                                   : value_type_name(type_of(place->value)));
}

static bool equal(const json_t *a, const json_t *b)
{
    if (value_type(a) == VALUE_NUMBER || value_type(b) == VALUE_NUMBER)
        return value_number(a) == value_number(b);
    const json_t *item;
    bool same = true;
    if (json_is_array(a) && json_is_array(b) && json_array_size(a) == json_array_size(b)) {
        for (size_t i = 0; same && i < json_array_size(a); i++)
            same = equal(json_array_get(a, i), json_array_get(b, i));
        return same;
    }
    if (json_is_object(a) && json_is_object(b) && json_object_size(a) == json_object_size(b)) {
        const char *key;
        json_object_foreach ((json_t *)a, key, item)
            same = same && equal(item, json_object_get(b, key));
        return same;
    }
    return json_equal(a, b);
}

static int check_choices(struct checker *checker, const json_t *schema, const struct place *place)
{
    const json_t *only = json_object_get(schema, "const");
    if (only && !equal(only, place->value)) {
        scoped_string wanted = value_preview(only);
        return mismatch(checker, place, "expected %s", wanted);
    }
    const json_t *choices = json_object_get(schema, "enum");
    if (!json_is_array(choices))
        return 0;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        if (equal(json_array_get(choices, i), place->value))
            return 0;
    }
    scoped_string wanted = value_preview(choices);
    return mismatch(checker, place, "expected one of %s", wanted);
}

static int check_bounds(struct checker *checker, const json_t *schema, const struct place *place)
{
    static const struct {
        const char *keyword, *wording;
        enum value_type type;
        int side; /* 1 for a lower bound, -1 for an upper */
        bool exclusive;
    } bounds[] = {
        {"minimum", "at least", VALUE_NUMBER, 1, false},
        {"maximum", "at most", VALUE_NUMBER, -1, false},
        {"exclusiveMinimum", "more than", VALUE_NUMBER, 1, true},
        {"exclusiveMaximum", "less than", VALUE_NUMBER, -1, true},
        {"minLength", "a length of at least", VALUE_STRING, 1, false},
        {"maxLength", "a length of at most", VALUE_STRING, -1, false},
        {"minItems", "a length of at least", VALUE_ARRAY, 1, false},
        {"maxItems", "a length of at most", VALUE_ARRAY, -1, false},
    };
    const json_t *value = place->value;
    enum value_type type = is_numeric(value) ? VALUE_NUMBER : value_type(value);
    for (size_t i = 0; i < COUNT(bounds); i++) {
        const json_t *limit = json_object_get(schema, bounds[i].keyword);
        if (type != bounds[i].type || !is_numeric(limit))
            continue;
        /* A long double holds every 64-bit integer exactly. */
        long double measure = json_is_integer(value) ? (long double)json_integer_value(value)
                              : type == VALUE_NUMBER ? number_of(value)
                              : type == VALUE_STRING ? (long double)value_length(value)
                                                     : (long double)json_array_size(value);
        long double bound =
            json_is_integer(limit) ? (long double)json_integer_value(limit) : number_of(limit);
        bool inside = bounds[i].side * measure > bounds[i].side * bound;
        if (!inside && (bounds[i].exclusive || measure != bound)) {
            scoped_string wanted = value_preview(limit);
            return mismatch(checker, place, "expected %s %s", bounds[i].wording, wanted);
        }
    }
    return 0;
}

static int check_items(struct checker *checker, const json_t *schema, const struct place *place)
{
    const json_t *prefix = json_object_get(schema, "prefixItems"), *item;
    const json_t *rest = json_object_get(schema, "items");
    size_t i;
    json_array_foreach (place->value, i, item) {
        const json_t *wanted = i < json_array_size(prefix) ? json_array_get(prefix, i) : rest;
        if (check(checker, wanted, &(struct place){item, place, NULL, i}) < 0)
            return -1;
    }
    return 0;
}

static int refuse_key(struct checker *checker, const json_t *known, const struct place *place,
                      const char *key)
{
    struct suggestion suggestion = {.word = key};
    const char *name;
    const json_t *unused;
    json_object_foreach ((json_t *)known, name, unused)
        suggestion_consider(&suggestion, name);
    error_set(checker->err, ERROR_CONFIG, 0, "'%.100s' is not expected", key);
    suggestion_offer(&suggestion, "", checker->err);
    return fail_at(checker, place);
}

static int check_members(struct checker *checker, const json_t *schema, const struct place *place)
{
    if (type_of(place->value) != VALUE_OBJECT)
        return 0;
    const json_t *known = json_object_get(schema, "properties"), *member;
    const json_t *others = json_object_get(schema, "patternProperties")
                               ? NULL
                               : json_object_get(schema, "additionalProperties");
    const char *key;
    json_object_foreach ((json_t *)place->value, key, member) {
        const json_t *wanted = json_object_get(known, key);
        if (!wanted && json_is_false(others))
            return refuse_key(checker, known, place, key);
        if (check(checker, wanted ? wanted : others, &(struct place){member, place, key, 0}) < 0)
            return -1;
    }
    size_t i;
    json_array_foreach (json_object_get(schema, "required"), i, member) {
        key = json_string_value(member);
        if (key && !json_object_get(place->value, key))
            return mismatch(checker, place, "'%s' is missing", key);
    }
    return 0;
}

static int check_any(struct checker *checker, const json_t *schemas, const struct place *place)
{
    scoped_buffer reasons = {0};
    const json_t *schema;
    size_t i;
    json_array_foreach (schemas, i, schema) {
        if (check(checker, schema, place) == 0)
            return 0;
        if (checker->steps > STEPS_MAX)
            return -1;
        buffer_add_format(&reasons, "%s%s", i ? "; or " : "", checker->err->message);
    }
    return reasons.length ? fail_config(checker->err, 0, "%s", buffer_data(&reasons)) : 0;
}

/* Follows "#/$defs/Name". Returns NULL for any other kind of reference. */
static const json_t *resolve(const json_t *root, const json_t *reference)
{
    const char *pointer = json_string_value(reference);
    if (!pointer || pointer[0] != '#' || (pointer[1] && pointer[1] != '/'))
        return NULL;
    scoped_string steps = string_copy(pointer + 1);
    char *state;
    for (char *step = strtok_r(steps, "/", &state); step; step = strtok_r(NULL, "/", &state))
        root = json_object_get(root, step);
    return root;
}

static int check_parts(struct checker *checker, const json_t *schema, const struct place *place)
{
    const json_t *part;
    size_t i;
    json_array_foreach (json_object_get(schema, "allOf"), i, part) {
        if (check(checker, part, place) < 0)
            return -1;
    }
    if (check_any(checker, json_object_get(schema, "anyOf"), place) < 0 ||
        check_any(checker, json_object_get(schema, "oneOf"), place) < 0)
        return -1;
    return check(checker, resolve(checker->root, json_object_get(schema, "$ref")), place);
}

static int check(struct checker *checker, const json_t *schema, const struct place *place)
{
    static int (*const checks[])(struct checker *, const json_t *, const struct place *) = {
        check_type, check_choices, check_bounds, check_items, check_members, check_parts,
    };
    if (json_is_false(schema))
        return mismatch(checker, place, "no value is expected here");
    if (!json_is_object(schema))
        return 0;
    if (++checker->steps > STEPS_MAX || checker->depth == DEPTH_MAX) {
        checker->steps = STEPS_MAX + 1;
        return fail_config(checker->err, 0, "checking against the schema takes too many steps");
    }
    int verdict = 0;
    checker->depth++;
    for (size_t i = 0; i < COUNT(checks) && verdict == 0; i++)
        verdict = checks[i](checker, schema, place);
    checker->depth--;
    return verdict;
}

int schema_check(const json_t *schema, const json_t *value, struct error *err)
{
    struct checker checker = {.root = schema, .err = err};
    return check(&checker, schema, &(struct place){.value = value});
}
