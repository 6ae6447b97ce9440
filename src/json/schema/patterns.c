#include "json/schema/patterns.h"

#include "json/read.h"
#include "json/schema/keywords.h"

static int require_in_each(const json_t *schemas, bool keys_are_patterns, struct error *err)
{
    for (size_t i = 0; i < json_array_size(schemas); i++) {
        if (schema_require_patterns(json_array_get(schemas, i), err) < 0)
            return -1;
    }
    const char *key;
    const json_t *schema;
    json_object_foreach ((json_t *)schemas, key, schema) {
        if (keys_are_patterns && pattern_check(key, err) < 0)
            return -1;
        if (schema_require_patterns(schema, err) < 0)
            return fail_within(err, "%.100s", key);
    }
    return 0;
}

static int require_in_argument(const json_t *argument, enum shape shape, struct error *err)
{
    if (shape == SHAPE_PATTERN && !json_is_null(argument))
        return read_type(argument, VALUE_STRING, err) < 0
                   ? -1
                   : pattern_check(value_text(argument), err);
    if (shape == SHAPE_SCHEMA)
        return schema_require_patterns(argument, err);
    if (shape > SHAPE_SCHEMA)
        return require_in_each(argument, shape == SHAPE_SCHEMAS_BY_PATTERN, err);
    return 0;
}

int schema_require_patterns(const json_t *schema, struct error *err)
{
    const char *name;
    const json_t *argument;
    json_object_foreach ((json_t *)schema, name, argument) {
        const struct keyword *keyword = schema_keyword(name);
        if (keyword && require_in_argument(argument, keyword->shape, err) < 0)
            return fail_within(err, "%s", name);
    }
    return 0;
}
