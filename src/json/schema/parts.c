/* The keywords that apply other schemas, to a value's parts or to the value itself. */
#include "json/schema/keywords.h"

#include <math.h>
#include <string.h>

/* Alternatives can fail for each item of a long list, and nobody reads most of those messages. */
#define NAMES_COMPARED_MAX 100000

static bool is_sure(enum schema_verdict verdict)
{
    return verdict == SCHEMA_MATCH || verdict == SCHEMA_MISMATCH;
}

static enum schema_verdict apply_here(const struct test *test, const json_t *schema)
{
    return schema_apply(test->checker, schema, test->place);
}

static enum schema_verdict apply_to_item(const struct test *test, const json_t *schema, size_t i)
{
    struct place place = {json_array_get(test->place->value, i), test->place, NULL, i};
    return schema_apply(test->checker, schema, &place);
}

static enum schema_verdict apply_to_member(const struct test *test, const json_t *schema)
{
    struct place place = {json_object_get(test->place->value, test->key), test->place, test->key,
                          0};
    if (place.value)
        return schema_apply(test->checker, schema, &place);
    return schema_needs_value(test->checker, schema) ? SCHEMA_DOUBTFUL : SCHEMA_MATCH;
}

enum schema_verdict check_items(const struct test *test)
{
    bool is_prefix = test->keyword->shape == SHAPE_SCHEMAS;
    size_t prefix = json_array_size(json_object_get(test->schema, "prefixItems"));
    bool lacks_one = is_prefix && json_array_size(test->place->value) < prefix;
    enum schema_verdict verdict =
        lacks_one && test->checker->is_rule ? SCHEMA_DOUBTFUL : SCHEMA_MATCH;
    for (size_t i = is_prefix ? 0 : prefix; verdict && i < json_array_size(test->place->value);
         i++) {
        const json_t *schema = is_prefix ? json_array_get(test->argument, i) : test->argument;
        verdict = schema_and(verdict, apply_to_item(test, schema, i));
    }
    return verdict;
}

/* How many of some schemas match, where some may not be sure. */
struct match_count {
    double sure, possible;
    enum schema_verdict doubt;
};

static void count_match(struct match_count *matches, enum schema_verdict verdict)
{
    matches->sure += verdict == SCHEMA_MATCH;
    matches->possible += verdict != SCHEMA_MISMATCH;
    if (!is_sure(verdict) && verdict > matches->doubt)
        matches->doubt = verdict;
}

static enum schema_verdict verdict_of_count(struct match_count matches, double least, double most)
{
    if (matches.possible < least || matches.sure > most)
        return SCHEMA_MISMATCH;
    return matches.sure >= least && matches.possible <= most ? SCHEMA_MATCH : matches.doubt;
}

static double count_or(const struct test *test, const char *keyword, double otherwise)
{
    const json_t *count = json_object_get(test->schema, keyword);
    return schema_has_shape(count, SHAPE_COUNT) ? value_number(count) : otherwise;
}

enum schema_verdict check_contains(const struct test *test)
{
    struct match_count matches = {0};
    for (size_t i = 0; i < json_array_size(test->place->value); i++)
        count_match(&matches, apply_to_item(test, test->argument, i));
    enum schema_verdict verdict = verdict_of_count(matches, count_or(test, "minContains", 1),
                                                   count_or(test, "maxContains", INFINITY));
    return verdict ? verdict : schema_mismatch(test, "%.0f items match \"contains\"", matches.sure);
}

/* A rule may have one alternative for text and one for a list. A value is in no doubt then. */
static bool has_branch_for_value(const struct test *test)
{
    const json_t *value = test->place->value, *branch;
    for (size_t i = 0; test->checker->is_rule && (branch = json_array_get(test->argument, i));
         i++) {
        const json_t *names = json_object_get(branch, "type");
        if (names ? schema_type_is_among(value, names)
                  : schema_constrained_types(branch) &&
                        schema_speaks_of(test->checker, branch, value))
            return true;
    }
    return false;
}

enum schema_verdict check_alternatives(const struct test *test)
{
    bool just_one = strcmp(test->keyword->name, "oneOf") == 0;
    bool has_own_branch = has_branch_for_value(test);
    struct match_count matches = {0};
    scoped_buffer reasons = {0};
    for (size_t i = 0; i < json_array_size(test->argument) && (just_one || matches.sure < 1); i++) {
        const json_t *branch = json_array_get(test->argument, i);
        if (has_own_branch && !schema_speaks_of(test->checker, branch, test->place->value))
            continue;
        enum schema_verdict verdict = apply_here(test, branch);
        count_match(&matches, verdict);
        if (!verdict)
            buffer_add_format(&reasons, "%s%s", reasons.length ? "; or " : "",
                              test->checker->mismatch.message);
    }
    enum schema_verdict verdict = verdict_of_count(matches, 1, just_one ? 1 : INFINITY);
    if (!verdict && matches.sure > 1)
        return schema_mismatch(test, "it matches more than one of \"oneOf\"");
    if (!verdict)
        error_set(&test->checker->mismatch, ERROR_CONFIG, 0, "%s", buffer_data(&reasons));
    return verdict;
}

enum schema_verdict check_properties(const struct test *test)
{
    return apply_to_member(test, json_object_get(test->argument, test->key));
}

enum schema_verdict check_pattern_properties(const struct test *test)
{
    enum schema_verdict verdict = SCHEMA_MATCH;
    const char *pattern;
    const json_t *schema;
    json_object_foreach ((json_t *)test->argument, pattern, schema) {
        enum schema_verdict applies = schema_search(test, pattern, test->key);
        if (applies && verdict)
            verdict =
                schema_and(verdict, is_sure(applies) ? apply_to_member(test, schema) : applies);
    }
    return verdict;
}

enum schema_verdict check_additional_properties(const struct test *test)
{
    const json_t *known = json_object_get(test->schema, "properties"), *unused;
    if (json_object_get(known, test->key))
        return SCHEMA_MATCH;
    const char *pattern;
    json_object_foreach (json_object_get(test->schema, "patternProperties"), pattern, unused) {
        enum schema_verdict covered = schema_search(test, pattern, test->key);
        if (covered)
            return covered;
    }
    if (!json_is_false(test->argument))
        return apply_to_member(test, test->argument);
    schema_mismatch(test, "'%.100s' is not expected", test->key);
    test->checker->names_compared += json_object_size(known);
    if (test->checker->names_compared <= NAMES_COMPARED_MAX)
        value_suggest_key(known, test->key, &test->checker->mismatch);
    return SCHEMA_MISMATCH;
}

enum schema_verdict check_property_names(const struct test *test)
{
    scoped_json name = json_string(test->key);
    return schema_apply(test->checker, test->argument,
                        &(struct place){name, test->place, test->key, 0});
}

enum schema_verdict check_dependent_schemas(const struct test *test)
{
    bool applies = json_object_get(test->place->value, test->key);
    return applies ? apply_here(test, json_object_get(test->argument, test->key)) : SCHEMA_MATCH;
}

enum schema_verdict check_all(const struct test *test)
{
    enum schema_verdict verdict = SCHEMA_MATCH;
    for (size_t i = 0; verdict && i < json_array_size(test->argument); i++)
        verdict = schema_and(verdict, apply_here(test, json_array_get(test->argument, i)));
    return verdict;
}

enum schema_verdict check_not(const struct test *test)
{
    enum schema_verdict verdict = apply_here(test, test->argument);
    if (verdict == SCHEMA_MATCH)
        return schema_mismatch(test, "it matches what \"not\" rules out");
    return verdict == SCHEMA_MISMATCH ? SCHEMA_MATCH : verdict;
}

enum schema_verdict check_condition(const struct test *test)
{
    enum schema_verdict holds = apply_here(test, test->argument);
    if (!is_sure(holds))
        return holds;
    return apply_here(test, json_object_get(test->schema, holds ? "then" : "else"));
}

enum schema_verdict check_reference(const struct test *test)
{
    const json_t *schema = schema_resolve(test->checker->root, test->argument);
    return schema ? apply_here(test, schema) : SCHEMA_UNCHECKED;
}
