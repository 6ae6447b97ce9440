#include "json/lossless.h"
#include "json/schema/keywords.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A schema can refer to itself, and alternatives within that can take exponential time. */
#define DEPTH_MAX (4 * JSON_DEPTH_MAX)
#define STEPS_MAX (4L * JSON_VALUES_MAX)
/* One step can pass over a whole value, or over all of a long keyword, and do so at each level. */
#define WORK_MAX (512 * MIB)
#define WORK_PER_ENTRY 16
#define MESSAGE_MAX 1024

/* In strcmp's order. */
static const struct keyword keywords[] = {
    {"$comment", SHAPE_ANY, VALUE_NULL, NULL},
    {"$defs", SHAPE_SCHEMAS_BY_NAME, VALUE_NULL, NULL},
    {"$ref", SHAPE_REFERENCE, VALUE_NULL, check_reference},
    {"$schema", SHAPE_ANY, VALUE_NULL, NULL},
    {"additionalProperties", SHAPE_SCHEMA, VALUE_OBJECT, check_additional_properties},
    {"allOf", SHAPE_SCHEMAS, VALUE_NULL, check_all},
    {"anyOf", SHAPE_SCHEMAS, VALUE_NULL, check_alternatives},
    {"const", SHAPE_ANY, VALUE_NULL, check_choices},
    {"contains", SHAPE_SCHEMA, VALUE_ARRAY, check_contains},
    {"default", SHAPE_ANY, VALUE_NULL, NULL},
    {"definitions", SHAPE_SCHEMAS_BY_NAME, VALUE_NULL, NULL},
    {"dependentRequired", SHAPE_NAMES_BY_NAME, VALUE_OBJECT, check_required},
    {"dependentSchemas", SHAPE_SCHEMAS_BY_NAME, VALUE_OBJECT, check_dependent_schemas},
    {"deprecated", SHAPE_ANY, VALUE_NULL, NULL},
    {"description", SHAPE_ANY, VALUE_NULL, NULL},
    {"else", SHAPE_SCHEMA, VALUE_NULL, NULL},
    {"enum", SHAPE_LIST, VALUE_NULL, check_choices},
    {"examples", SHAPE_ANY, VALUE_NULL, NULL},
    {"exclusiveMaximum", SHAPE_NUMBER, VALUE_NUMBER, check_bound},
    {"exclusiveMinimum", SHAPE_NUMBER, VALUE_NUMBER, check_bound},
    {"if", SHAPE_SCHEMA, VALUE_NULL, check_condition},
    {"items", SHAPE_SCHEMA, VALUE_ARRAY, check_items},
    {"maxContains", SHAPE_COUNT, VALUE_ARRAY, NULL},
    {"maxItems", SHAPE_COUNT, VALUE_ARRAY, check_size},
    {"maxLength", SHAPE_COUNT, VALUE_STRING, check_size},
    {"maxProperties", SHAPE_COUNT, VALUE_OBJECT, check_size},
    {"maximum", SHAPE_NUMBER, VALUE_NUMBER, check_bound},
    {"minContains", SHAPE_COUNT, VALUE_ARRAY, NULL},
    {"minItems", SHAPE_COUNT, VALUE_ARRAY, check_size},
    {"minLength", SHAPE_COUNT, VALUE_STRING, check_size},
    {"minProperties", SHAPE_COUNT, VALUE_OBJECT, check_size},
    {"minimum", SHAPE_NUMBER, VALUE_NUMBER, check_bound},
    {"multipleOf", SHAPE_POSITIVE, VALUE_NUMBER, check_multiple},
    {"not", SHAPE_SCHEMA, VALUE_NULL, check_not},
    {"oneOf", SHAPE_SCHEMAS, VALUE_NULL, check_alternatives},
    {"pattern", SHAPE_PATTERN, VALUE_STRING, check_pattern},
    {"patternProperties", SHAPE_SCHEMAS_BY_PATTERN, VALUE_OBJECT, check_pattern_properties},
    {"prefixItems", SHAPE_SCHEMAS, VALUE_ARRAY, check_items},
    {"properties", SHAPE_SCHEMAS_BY_NAME, VALUE_OBJECT, check_properties},
    {"propertyNames", SHAPE_SCHEMA, VALUE_OBJECT, check_property_names},
    {"readOnly", SHAPE_ANY, VALUE_NULL, NULL},
    {"required", SHAPE_NAMES, VALUE_OBJECT, check_required},
    {"then", SHAPE_SCHEMA, VALUE_NULL, NULL},
    {"title", SHAPE_ANY, VALUE_NULL, NULL},
    {"type", SHAPE_TYPES, VALUE_NULL, check_type},
    {"uniqueItems", SHAPE_BOOLEAN, VALUE_ARRAY, check_unique},
    {"writeOnly", SHAPE_ANY, VALUE_NULL, NULL},
};

static int compare_keyword(const void *name, const void *keyword)
{
    return strcmp(name, ((const struct keyword *)keyword)->name);
}

const struct keyword *schema_keyword(const char *name)
{
    return bsearch(name, keywords, COUNT(keywords), sizeof *keywords, compare_keyword);
}

static void describe_place(const struct place *place, struct error *err)
{
    if (!place->parent)
        return;
    describe_place(place->parent, err);
    if (place->key)
        error_append(err, "%s%.100s", err->message[0] ? "." : "", place->key);
    else
        error_append(err, "[%zu]", place->index);
}

static void record(struct error *err, const struct place *place, const char *message)
{
    err->kind = ERROR_CONFIG;
    err->message[0] = '\0';
    describe_place(place, err);
    error_append(err, "%s%s", err->message[0] ? ": " : "", message);
}

enum schema_verdict schema_mismatch(const struct test *test, const char *format, ...)
{
    char message[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    record(&test->checker->mismatch, test->place, message);
    return SCHEMA_MISMATCH;
}

enum schema_verdict schema_doubt(const struct test *test, const char *reason)
{
    record(&test->checker->doubt, test->place, reason);
    return SCHEMA_DOUBTFUL;
}

/* The keys are those that the keyword names, or else all that the value has. */
static enum schema_verdict check_each_key(struct test test)
{
    enum shape shape = test.keyword->shape;
    bool names_keys = shape == SHAPE_NAMES_BY_NAME || shape == SHAPE_SCHEMAS_BY_NAME;
    json_t *object = (json_t *)(names_keys ? test.argument : test.place->value), *unused;
    enum schema_verdict verdict = SCHEMA_MATCH;
    json_object_foreach (object, test.key, unused) {
        if (!(verdict = schema_and(verdict, test.keyword->check(&test))))
            break;
    }
    return verdict;
}

static enum schema_verdict apply_keyword(const struct test *test)
{
    const struct keyword *keyword = test->keyword;
    if (!keyword)
        return SCHEMA_UNCHECKED;
    enum value_type type = schema_type_of(test->place->value);
    if (!keyword->check || (keyword->applies_to != VALUE_NULL &&
                            keyword->applies_to != (type == VALUE_INTEGER ? VALUE_NUMBER : type)))
        return SCHEMA_MATCH;
    if (keyword->check != check_choices)
        test->checker->work +=
            WORK_PER_ENTRY * (json_array_size(test->argument) + json_object_size(test->argument));
    if (!schema_has_shape(test->argument, keyword->shape))
        return SCHEMA_UNCHECKED;
    bool is_by_key = keyword->applies_to == VALUE_OBJECT && keyword->shape >= SHAPE_NAMES_BY_NAME;
    return is_by_key ? check_each_key(*test) : keyword->check(test);
}

/* Once one limit is reached, no further step is taken anywhere in the check. */
static bool take_step(struct checker *checker)
{
    checker->was_too_deep |= checker->depth == DEPTH_MAX;
    if (checker->was_too_deep)
        error_set(&checker->doubt, ERROR_CONFIG, 0, "checking them goes over %d schemas deep",
                  DEPTH_MAX);
    else if (++checker->steps > STEPS_MAX || checker->work > WORK_MAX)
        error_set(&checker->doubt, ERROR_CONFIG, 0, "checking them takes too many steps");
    else
        return true;
    return false;
}

enum schema_verdict schema_apply(struct checker *checker, const json_t *schema,
                                 const struct place *place)
{
    struct test test = {.checker = checker, .schema = schema, .place = place};
    if (json_is_false(schema))
        return schema_mismatch(&test, "no value is expected here");
    if (!json_is_object(schema))
        return !schema || json_is_true(schema) ? SCHEMA_MATCH : SCHEMA_UNCHECKED;
    if (!take_step(checker))
        return SCHEMA_DOUBTFUL;
    if (checker->is_rule && !schema_speaks_of(checker, schema, place->value))
        return SCHEMA_DOUBTFUL;
    enum schema_verdict verdict = SCHEMA_MATCH;
    const char *name;
    checker->depth++;
    json_object_foreach ((json_t *)schema, name, test.argument) {
        test.keyword = schema_keyword(name);
        if (!(verdict = schema_and(verdict, apply_keyword(&test))))
            break;
    }
    checker->depth--;
    return verdict;
}

static enum schema_verdict check_whole(struct checker *checker, const json_t *value)
{
    enum schema_verdict verdict =
        schema_apply(checker, checker->root, &(struct place){.value = value});
    patterns_free(&checker->patterns);
    schema_forget_choices(checker);
    return verdict;
}

enum schema_verdict schema_check(const json_t *schema, const json_t *value, struct error *err)
{
    struct checker checker = {.root = schema};
    enum schema_verdict verdict = check_whole(&checker, value);
    if (verdict <= SCHEMA_DOUBTFUL)
        *err = verdict == SCHEMA_MISMATCH ? checker.mismatch : checker.doubt;
    return verdict;
}

enum schema_verdict schema_check_rule(const json_t *rule, const json_t *value)
{
    return check_whole(&(struct checker){.root = rule, .is_rule = true}, value);
}
