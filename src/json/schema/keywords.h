/* Shared by the files of the schema checker. */
#pragma once

#include "json/regex/pattern.h"
#include "json/schema/schema.h"

struct checker {
    const json_t *root;
    struct patterns patterns;
    struct map choices; /* each "enum" and "const" that has been met, by its address */
    long steps;
    size_t names_compared; /* to suggest one in a message */
    size_t work;           /* bytes of values passed over, and the like for long keywords */
    int depth;
    bool is_rule, was_too_deep;
    struct error mismatch, doubt; /* the latest of each */
};

/* A value, and the way to it from the top. */
struct place {
    const json_t *value;
    const struct place *parent;
    const char *key; /* NULL in an array */
    size_t index;
};

/* One keyword of `schema` being applied at `place`. */
struct test {
    struct checker *checker;
    const struct keyword *keyword;
    const json_t *schema, *argument;
    const struct place *place;
    const char
        *key; /* for a keyword about the members of a map, which is applied to each in turn */
};

/* What a keyword's argument must be. */
enum shape {
    SHAPE_ANY,
    SHAPE_BOOLEAN,
    SHAPE_NUMBER,
    SHAPE_POSITIVE,
    SHAPE_COUNT,
    SHAPE_TYPES,
    SHAPE_PATTERN,
    SHAPE_REFERENCE,
    SHAPE_LIST,
    SHAPE_NAMES,
    SHAPE_NAMES_BY_NAME,
    SHAPE_SCHEMA,
    SHAPE_SCHEMAS,
    SHAPE_SCHEMAS_BY_NAME,
    SHAPE_SCHEMAS_BY_PATTERN,
};

struct keyword {
    const char *name;
    enum shape shape;
    enum value_type applies_to; /* VALUE_NULL for every type, VALUE_NUMBER for integers too */
    enum schema_verdict (*check)(const struct test *test); /* NULL if it asserts nothing itself */
};

/* SCHEMA_MISMATCH is zero, so a loop can stop at `!verdict`. */
static inline enum schema_verdict schema_and(enum schema_verdict a, enum schema_verdict b)
{
    return a < b ? a : b;
}

/* schema.c */
const struct keyword *schema_keyword(const char *name);
enum schema_verdict schema_apply(struct checker *checker, const json_t *schema,
                                 const struct place *place);
/* Each records its message for the test's place, and returns its verdict. */
enum schema_verdict schema_mismatch(const struct test *test, const char *format, ...)
    printf_like(2);
enum schema_verdict schema_doubt(const struct test *test, const char *reason);

/* shapes.c */
bool schema_has_shape(const json_t *argument, enum shape shape);

/* types.c */
/* A set of types. An integer counts as a number. */
#define TYPE_BIT(type) (1U << ((type) == VALUE_INTEGER ? VALUE_NUMBER : (type)))
unsigned schema_named_types(const json_t *names);
/* Those that its bounds, patterns, choices and the like are for. Null alone is only a type. */
unsigned schema_constrained_types(const json_t *schema);
/* Those that a rule can meet where a tool has this schema. */
unsigned schema_judged_types(struct type_cache *cache, const json_t *schema);
/* False if the schema's own keywords constrain values, but only those of another type. */
bool schema_speaks_of(struct checker *checker, const json_t *schema, const json_t *value);

/* values.c: the keywords that look at one value. */
void schema_forget_choices(struct checker *checker);
enum value_type schema_type_of(const json_t *value);
bool schema_type_is_among(const json_t *value, const json_t *names);
/* Whether it is a rule's, and needs a value to look at. */
bool schema_needs_value(const struct checker *checker, const json_t *schema);
enum schema_verdict schema_search(const struct test *test, const char *pattern, const char *text);
enum schema_verdict check_type(const struct test *test);
enum schema_verdict check_choices(const struct test *test);
enum schema_verdict check_bound(const struct test *test);
enum schema_verdict check_multiple(const struct test *test);
enum schema_verdict check_size(const struct test *test);
enum schema_verdict check_pattern(const struct test *test);
enum schema_verdict check_unique(const struct test *test);
enum schema_verdict check_required(const struct test *test);

/* parts.c: the keywords that apply other schemas. */
enum schema_verdict check_items(const struct test *test);
enum schema_verdict check_contains(const struct test *test);
enum schema_verdict check_properties(const struct test *test);
enum schema_verdict check_pattern_properties(const struct test *test);
enum schema_verdict check_additional_properties(const struct test *test);
enum schema_verdict check_property_names(const struct test *test);
enum schema_verdict check_dependent_schemas(const struct test *test);
enum schema_verdict check_all(const struct test *test);
enum schema_verdict check_alternatives(const struct test *test);
enum schema_verdict check_not(const struct test *test);
enum schema_verdict check_condition(const struct test *test);
enum schema_verdict check_reference(const struct test *test);
