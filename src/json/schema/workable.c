/* Whether a rule can work on the arguments that a tool takes. */
#include "json/canonical.h"
#include "json/schema/keywords.h"

/* A part of a rule, beside the part of the tool's schema for the same value. */
struct pairing {
    struct type_cache *cache;
    struct checker *checker; /* which sorts each "enum" of the tool's schema once */
    const json_t *rule, *schema;
};

static int require_fit(struct pairing pair, struct error *err);

static const char *first_type_name(unsigned types)
{
    enum value_type type = VALUE_OBJECT;
    while (type > VALUE_NULL && !(types & 1U << type))
        type--;
    return value_type_name(type);
}

static int require_types(struct pairing pair, struct error *err)
{
    unsigned possible = schema_judged_types(pair.cache, pair.schema);
    unsigned named = schema_named_types(json_object_get(pair.rule, "type"));
    unsigned constrained = schema_constrained_types(pair.rule);
    unsigned impossible = named && !(named & possible)               ? named
                          : constrained && !(constrained & possible) ? constrained
                                                                     : 0;
    if (!impossible)
        return 0;
    return fail_config(err, 0, "the rule is about the type %s, but the value has the type %s%s",
                       first_type_name(impossible), first_type_name(possible),
                       possible == TYPE_BIT(VALUE_OBJECT)
                           ? " (what is said of an argument goes under \"properties\")"
                           : "");
}

static int require_range(const json_t *rule, struct error *err)
{
    static const char *const ranges[][2] = {
        {"minimum", "maximum"},          {"exclusiveMinimum", "exclusiveMaximum"},
        {"exclusiveMinimum", "maximum"}, {"minimum", "exclusiveMaximum"},
        {"minLength", "maxLength"},      {"minItems", "maxItems"},
    };
    for (size_t i = 0; i < COUNT(ranges); i++) {
        const json_t *least = json_object_get(rule, ranges[i][0]);
        const json_t *most = json_object_get(rule, ranges[i][1]);
        if (least && most && canonical_compare_numbers(least, most) > 0)
            return fail_config(err, 0, "%s is above %s", ranges[i][0], ranges[i][1]);
    }
    return 0;
}

static int require_choice(struct pairing pair, const json_t *choice, struct error *err)
{
    const json_t *schema = schema_branch_for(pair.cache, pair.schema, schema_type_of(choice));
    json_t *choices = json_object_get(schema, "enum");
    scoped_json only_choices = choices ? json_pack("{sO}", "enum", choices) : NULL;
    if (schema_apply(pair.checker, only_choices, &(struct place){.value = choice}) !=
        SCHEMA_MISMATCH)
        return 0;
    *err = pair.checker->mismatch;
    scoped_string preview = value_preview(choice);
    return fail_within(err, "the tool does not take %s", preview);
}

static int require_member(struct pairing pair, const char *name, struct error *err)
{
    const json_t *schema = schema_branch_for(pair.cache, pair.schema, VALUE_OBJECT);
    const json_t *known = json_object_get(schema, "properties");
    if (schema_lacks_member(schema, name)) {
        error_set(err, ERROR_CONFIG, 0, "there is no argument named '%.100s'", name);
        value_suggest_key(known, name, err);
        return -1;
    }
    struct pairing member = {pair.cache, pair.checker,
                             json_object_get(json_object_get(pair.rule, "properties"), name),
                             json_object_get(known, name)};
    return require_fit(member, err) < 0 ? fail_within(err, "%.100s", name) : 0;
}

static int require_members(struct pairing pair, struct error *err)
{
    const char *name;
    const json_t *unused, *required = json_object_get(pair.rule, "required");
    json_t *properties = json_object_get(pair.rule, "properties");
    json_object_foreach (properties, name, unused) {
        if (require_member(pair, name, err) < 0)
            return -1;
    }
    for (size_t i = 0; (name = json_string_value(json_array_get(required, i))); i++) {
        if (!json_object_get(properties, name) && require_member(pair, name, err) < 0)
            return -1;
    }
    return 0;
}

/* Passes if `least` of the rule's `parts` can work, or it has none. */
static int require_some(struct pairing pair, const json_t *parts, size_t least, struct error *err)
{
    size_t working = 0;
    for (size_t i = 0; i < json_array_size(parts); i++)
        working += !require_fit(
            (struct pairing){pair.cache, pair.checker, json_array_get(parts, i), pair.schema}, err);
    return !parts || working >= least ? 0 : -1;
}

static int require_parts(struct pairing pair, struct error *err)
{
    static const char *const of_itself[] = {"not", "if", "then", "else"};
    static const char *const of_items[] = {"items", "contains"};
    const json_t *list = schema_branch_for(pair.cache, pair.schema, VALUE_ARRAY);
    const json_t *all = json_object_get(pair.rule, "allOf");
    struct pairing part = pair;
    for (size_t i = 0; i < COUNT(of_itself); i++) {
        part.rule = json_object_get(pair.rule, of_itself[i]);
        if (require_fit(part, err) < 0)
            return -1;
    }
    part.schema = json_object_get(list, "prefixItems") ? NULL : json_object_get(list, "items");
    for (size_t i = 0; i < COUNT(of_items); i++) {
        part.rule = json_object_get(pair.rule, of_items[i]);
        if (require_fit(part, err) < 0)
            return -1;
    }
    if (require_some(pair, all, json_array_size(all), err) < 0 ||
        require_some(pair, json_object_get(pair.rule, "anyOf"), 1, err) < 0)
        return -1;
    return require_some(pair, json_object_get(pair.rule, "oneOf"), 1, err);
}

static int require_fit(struct pairing pair, struct error *err)
{
    const json_t *only = json_object_get(pair.rule, "const");
    const json_t *list = json_object_get(pair.rule, "enum");
    if (!json_is_object(pair.rule))
        return 0;
    if (require_types(pair, err) < 0 || require_range(pair.rule, err) < 0 ||
        (only && require_choice(pair, only, err) < 0))
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (require_choice(pair, json_array_get(list, i), err) < 0)
            return -1;
    }
    return require_members(pair, err) < 0 ? -1 : require_parts(pair, err);
}

int schema_require_workable(const json_t *rule, const json_t *schema, struct error *err)
{
    scoped_json any_map = json_pack("{ss}", "type", "object");
    scoped(type_cache_free) struct type_cache cache = {.root = schema};
    scoped(schema_forget_choices) struct checker checker = {0};
    if (require_types((struct pairing){&cache, &checker, rule, any_map}, err) < 0)
        return -1;
    return require_fit((struct pairing){&cache, &checker, rule, schema}, err);
}
