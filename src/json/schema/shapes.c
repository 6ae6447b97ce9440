/* Whether a schema itself is well formed. */
#include "json/canonical.h"
#include "json/read.h"
#include "json/schema/keywords.h"

#include <stdlib.h>
#include <string.h>

static bool is_type_name(const json_t *name)
{
    return json_is_string(name) && schema_named_types(name);
}

static bool is_string(const json_t *value)
{
    return value_type(value) == VALUE_STRING;
}

static bool is_list_of(const json_t *list, bool (*fits)(const json_t *item))
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!fits(json_array_get(list, i)))
            return false;
    }
    return json_is_array(list);
}

static bool is_names_by_name(const json_t *map)
{
    const char *key;
    const json_t *names;
    json_object_foreach ((json_t *)map, key, names) {
        if (!is_list_of(names, is_string))
            return false;
    }
    return json_is_object(map);
}

bool schema_has_shape(const json_t *argument, enum shape shape)
{
    switch (shape) {
    case SHAPE_ANY:
        return true;
    case SHAPE_BOOLEAN:
        return json_is_boolean(argument);
    case SHAPE_NUMBER:
        return value_type(argument) == VALUE_INTEGER || value_type(argument) == VALUE_NUMBER;
    case SHAPE_POSITIVE:
        return value_number(argument) > 0;
    case SHAPE_COUNT:
        return value_number(argument) >= 0 && canonical_is_whole(argument);
    case SHAPE_TYPES:
        return is_type_name(argument) ||
               (json_array_size(argument) && is_list_of(argument, is_type_name));
    case SHAPE_PATTERN:
    case SHAPE_REFERENCE:
        return is_string(argument);
    case SHAPE_LIST:
        return json_is_array(argument);
    case SHAPE_NAMES:
        return is_list_of(argument, is_string);
    case SHAPE_NAMES_BY_NAME:
        return is_names_by_name(argument);
    case SHAPE_SCHEMA:
        return json_is_object(argument) || json_is_boolean(argument);
    case SHAPE_SCHEMAS:
        return json_array_size(argument) > 0;
    case SHAPE_SCHEMAS_BY_NAME:
    case SHAPE_SCHEMAS_BY_PATTERN:
        return json_is_object(argument);
    }
    return false;
}

/* A pointer is followed only through keywords that hold schemas, so what it finds is one of the
 * schemas that schema_require_checkable has looked at. */
const json_t *schema_resolve(const json_t *root, const json_t *reference)
{
    const char *pointer = json_string_value(reference);
    if (!pointer || pointer[0] != '#' || (pointer[1] && pointer[1] != '/') ||
        strpbrk(pointer, "~%"))
        return NULL;
    scoped_string steps = string_copy(pointer + 1);
    char *state;
    for (char *step = strtok_r(steps, "/", &state); step; step = strtok_r(NULL, "/", &state)) {
        const struct keyword *keyword = schema_keyword(step);
        if (!keyword || keyword->shape < SHAPE_SCHEMA)
            return NULL;
        root = json_object_get(root, step);
        if (keyword->shape == SHAPE_SCHEMA)
            continue;
        if (!(step = strtok_r(NULL, "/", &state)))
            return NULL;
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10))
                                   : json_object_get(root, step);
    }
    return root;
}

/* With no `root`, only patterns are checked, and whatever else is wrong is passed over. */
static int require_schema(const json_t *root, const json_t *schema, struct error *err);

static int require_argument(const json_t *root, const json_t *argument, enum shape shape,
                            struct error *err)
{
    if (root && !schema_has_shape(argument, shape))
        return read_refuse(argument, "what this keyword takes", err);
    if (shape == SHAPE_PATTERN && !json_is_null(argument))
        return read_type(argument, VALUE_STRING, err) < 0
                   ? -1
                   : pattern_check(value_text(argument), err);
    if (root && shape == SHAPE_REFERENCE && !schema_resolve(root, argument))
        return read_refuse(argument, "a schema within this one, such as \"#/$defs/name\"", err);
    if (shape <= SHAPE_SCHEMA)
        return shape == SHAPE_SCHEMA ? require_schema(root, argument, err) : 0;
    for (size_t i = 0; i < json_array_size(argument); i++) {
        if (require_schema(root, json_array_get(argument, i), err) < 0)
            return -1;
    }
    const char *key;
    const json_t *part;
    json_object_foreach ((json_t *)argument, key, part) {
        if (shape == SHAPE_SCHEMAS_BY_PATTERN && pattern_check(key, err) < 0)
            return root ? fail_within(err, "%.100s", key) : -1;
        if (require_schema(root, part, err) < 0)
            return fail_within(err, "%.100s", key);
    }
    return 0;
}

static int require_schema(const json_t *root, const json_t *schema, struct error *err)
{
    if (root && !schema_has_shape(schema, SHAPE_SCHEMA))
        return read_refuse(schema, "a schema", err);
    const char *name;
    const json_t *argument;
    json_object_foreach ((json_t *)schema, name, argument) {
        const struct keyword *keyword = schema_keyword(name);
        if (root && !keyword)
            return fail_config(err, 0,
                               "'%.100s' is not a schema keyword that Cloche can check (an "
                               "argument's name goes under \"properties\")",
                               name);
        if (keyword && require_argument(root, argument, keyword->shape, err) < 0)
            return fail_within(err, "%s", name);
    }
    return 0;
}

int schema_require_checkable(const json_t *schema, struct error *err)
{
    return require_schema(schema, schema, err);
}

int schema_require_patterns(const json_t *schema, struct error *err)
{
    return require_schema(NULL, schema, err);
}
