/* The keywords that look at one value. */
#include "json/canonical.h"
#include "json/decimal.h"
#include "json/schema/keywords.h"

#include <stdlib.h>
#include <string.h>

static bool has_tag(const json_t *value, const char *tag)
{
    return value_is(json_object_get(value, "$cloche"), tag) && json_object_size(value) == 2 &&
           json_is_string(json_object_get(value, "data"));
}

enum value_type schema_type_of(const json_t *value)
{
    if (!json_object_get(value, "$cloche"))
        return value_type(value);
    if (has_tag(value, "int"))
        return VALUE_INTEGER;
    if (has_tag(value, "float") || decimal_is(value))
        return VALUE_NUMBER;
    return has_tag(value, "str") || has_tag(value, "bytes") ? VALUE_STRING : VALUE_OBJECT;
}

static bool takes_bytes(const json_t *schema)
{
    return value_is(json_object_get(schema, "format"), "binary");
}

/* A tool may well treat bytes as the text that they spell, so no rule can be sure of them. */
static enum schema_verdict cannot_look_inside(const struct test *test)
{
    if (!has_tag(test->place->value, "bytes"))
        return schema_doubt(test, "such a value cannot be checked against the schema");
    return takes_bytes(test->schema) ? SCHEMA_UNCHECKED
                                     : schema_doubt(test, "bytes are not expected");
}

static bool has_type(const json_t *value, const json_t *name)
{
    enum value_type type = schema_type_of(value);
    return value_is(name, value_type_name(type)) ||
           (value_is(name, "number") && type == VALUE_INTEGER) ||
           (value_is(name, "integer") && canonical_is_whole(value));
}

bool schema_type_is_among(const json_t *value, const json_t *names)
{
    bool is_among = has_type(value, names);
    for (size_t i = 0; i < json_array_size(names); i++)
        is_among |= has_type(value, json_array_get(names, i));
    return is_among;
}

bool schema_needs_value(const struct checker *checker, const json_t *schema)
{
    return checker->is_rule && json_object_size(schema);
}

enum schema_verdict check_type(const struct test *test)
{
    const json_t *value = test->place->value, *names = test->argument;
    bool is_bytes = has_tag(value, "bytes");
    if (schema_type_is_among(value, names))
        return is_bytes && !takes_bytes(test->schema)
                   ? schema_doubt(test, "expected string, got bytes")
                   : SCHEMA_MATCH;
    scoped_buffer expected = {0};
    for (size_t i = 0; i < (json_is_array(names) ? json_array_size(names) : 1); i++) {
        const json_t *name = json_is_array(names) ? json_array_get(names, i) : names;
        buffer_add_format(&expected, "%s%s", i ? " or " : "", json_string_value(name));
    }
    return schema_mismatch(test, "expected %s, got %s", buffer_data(&expected),
                           is_bytes ? "bytes" : value_type_name(schema_type_of(value)));
}

static int compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

static struct digest digest_value(const struct test *test, const json_t *value)
{
    scoped_buffer text = {0};
    canonical_add(value, &text);
    test->checker->work += text.length;
    return digest_of(buffer_span(&text));
}

/* Kept for the whole check, or each item of a long list would be compared with each choice. */
struct choices {
    char *preview;
    size_t count;
    struct digest digests[]; /* sorted */
};

static const struct choices *choices_of(const struct test *test, bool is_list)
{
    uintptr_t address = (uintptr_t)test->argument;
    struct choices *choices = map_get(&test->checker->choices, map_key(address));
    if (choices)
        return choices;
    size_t count = is_list ? json_array_size(test->argument) : 1;
    choices = memory_new(sizeof *choices + count * sizeof *choices->digests);
    *choices = (struct choices){value_preview(test->argument), count};
    for (size_t i = 0; i < count; i++)
        choices->digests[i] =
            digest_value(test, is_list ? json_array_get(test->argument, i) : test->argument);
    qsort(choices->digests, count, sizeof *choices->digests, compare_digests);
    map_set(&test->checker->choices, map_key(address), choices);
    return choices;
}

static void choices_free(void *choices)
{
    free(((struct choices *)choices)->preview);
    free(choices);
}

void schema_forget_choices(struct checker *checker)
{
    map_clear(&checker->choices, choices_free);
}

enum schema_verdict check_choices(const struct test *test)
{
    bool is_list = test->keyword->shape == SHAPE_LIST;
    const struct choices *choices = choices_of(test, is_list);
    struct digest given = digest_value(test, test->place->value);
    if (bsearch(&given, choices->digests, choices->count, sizeof given, compare_digests))
        return SCHEMA_MATCH;
    if (has_tag(test->place->value, "bytes"))
        return cannot_look_inside(test);
    return schema_mismatch(test, "expected %s%s", is_list ? "one of " : "", choices->preview);
}

/* The sign of a tagged number, which is beyond every plain one; 0 for NaN. */
static int side_of_tagged(const json_t *value)
{
    const char *data = json_string_value(json_object_get(value, "data"));
    if (strcmp(data, "nan") == 0)
        return 0;
    return data[0] == '-' ? -1 : 1;
}

enum schema_verdict check_bound(const struct test *test)
{
    const json_t *value = test->place->value;
    const char *name = test->keyword->name;
    bool is_lower = strstr(name, "inimum"), is_exclusive = name[0] == 'e';
    bool is_tagged = json_is_object(value) && !decimal_is(value);
    int order =
        is_tagged ? side_of_tagged(value) : canonical_compare_numbers(value, test->argument);
    if (is_tagged && !order)
        return schema_doubt(test, "NaN is not within any bound");
    if (order ? (order > 0) == is_lower : !is_exclusive)
        return SCHEMA_MATCH;
    static const char *const wording[2][2] = {{"at most", "less than"}, {"at least", "more than"}};
    scoped_string bound = value_preview(test->argument);
    return schema_mismatch(test, "expected %s %s", wording[is_lower][is_exclusive], bound);
}

enum schema_verdict check_multiple(const struct test *test)
{
    if (json_is_object(test->place->value) && !decimal_is(test->place->value))
        return cannot_look_inside(test);
    if (canonical_is_multiple(test->place->value, test->argument))
        return SCHEMA_MATCH;
    scoped_string divisor = value_preview(test->argument);
    return schema_mismatch(test, "expected a multiple of %s", divisor);
}

enum schema_verdict check_size(const struct test *test)
{
    const json_t *value = test->place->value;
    if (schema_type_of(value) != value_type(value))
        return cannot_look_inside(test);
    test->checker->work += json_string_length(value);
    size_t size = json_is_string(value) ? value_length(value)
                                        : json_array_size(value) + json_object_size(value);
    bool is_lower = strncmp(test->keyword->name, "min", 3) == 0;
    double bound = value_number(test->argument);
    if (is_lower ? (double)size >= bound : (double)size <= bound)
        return SCHEMA_MATCH;
    return schema_mismatch(test, "expected a length of at %s %.0f", is_lower ? "least" : "most",
                           bound);
}

enum schema_verdict schema_search(const struct test *test, const char *pattern, const char *text)
{
    test->checker->work += strlen(text) + 1;
    switch (pattern_search(&test->checker->patterns, pattern, text)) {
    case PATTERN_FOUND:
        return SCHEMA_MATCH;
    case PATTERN_ABSENT:
        return SCHEMA_MISMATCH;
    case PATTERN_INVALID:
        return SCHEMA_UNCHECKED;
    default:
        return schema_doubt(test, "matching it to a pattern takes too many steps");
    }
}

enum schema_verdict check_pattern(const struct test *test)
{
    const char *pattern = json_string_value(test->argument);
    const char *text = json_string_value(test->place->value);
    enum schema_verdict verdict =
        text ? schema_search(test, pattern, text) : cannot_look_inside(test);
    return verdict ? verdict : schema_mismatch(test, "expected a match for %.200s", pattern);
}

enum schema_verdict check_unique(const struct test *test)
{
    size_t count = json_is_true(test->argument) ? json_array_size(test->place->value) : 0;
    struct digest *digests = memory_resize(NULL, count + 1, sizeof *digests);
    for (size_t i = 0; i < count; i++)
        digests[i] = digest_value(test, json_array_get(test->place->value, i));
    qsort(digests, count, sizeof *digests, compare_digests);
    bool repeats = false;
    for (size_t i = 1; i < count; i++)
        repeats |= digest_equals(digests[i - 1], digests[i]);
    free(digests);
    return repeats ? schema_mismatch(test, "expected no item twice") : SCHEMA_MATCH;
}

/* To a rule, null is what stands for an argument that was left out. Where the rule goes on to look
 * at the value, "properties" has the say, so that leaving it out is no way past the rule. */
static bool is_missing(const struct test *test, const char *name)
{
    const json_t *member = json_object_get(test->place->value, name);
    const json_t *schema = json_object_get(json_object_get(test->schema, "properties"), name);
    if (schema_needs_value(test->checker, schema))
        return false;
    return !member || (test->checker->is_rule && json_is_null(member));
}

/* With "dependentRequired", the names are those for one key, and count only if that is there. */
enum schema_verdict check_required(const struct test *test)
{
    if (test->key && !json_object_get(test->place->value, test->key))
        return SCHEMA_MATCH;
    const json_t *names = test->key ? json_object_get(test->argument, test->key) : test->argument;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (is_missing(test, name))
            return schema_mismatch(test, "'%.100s' is missing", name);
    }
    return SCHEMA_MATCH;
}
