#include "tools/tool.h"

#include "tools/python_names.h"
#include "json/read.h"
#include "json/schema/schema.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NAME_MAX_BYTES 1024
#define TOOLS_MAX 50000
#define COST_MAX 1e9

static const char *const outcome_names[] = {
    [TOOL_RETURNED] = "returned", [TOOL_RAISED] = "raised",         [TOOL_NOT_DONE] = "not_done",
    [TOOL_REJECTED] = "rejected", [TOOL_UNSENDABLE] = "unsendable", [TOOL_LOST] = "lost",
};

const char *tool_outcome_name(enum tool_outcome outcome)
{
    return outcome_names[outcome == TOOL_TIMED_OUT ? TOOL_LOST : outcome];
}

bool tool_outcome_named(struct span name, enum tool_outcome *outcome)
{
    for (*outcome = 0; *outcome < COUNT(outcome_names); ++*outcome) {
        if (span_equals(name, outcome_names[*outcome]))
            return true;
    }
    return false;
}

const struct tool *toolset_get(const struct toolset *tools, const char *name)
{
    const json_t *place = json_object_get(tools->indexes, name);
    return place ? &tools->items[json_integer_value(place)] : NULL;
}

int tool_read_cost(const json_t *value, int64_t *cost, struct error *err)
{
    double amount;
    if (read_number(value, 0, COST_MAX, &amount, err) < 0)
        return -1;
    *cost = llround(amount * TOOL_COST_UNIT);
    return 0;
}

static const struct typed_key definition_members[] = {
    {"description", VALUE_STRING}, {"input_schema", VALUE_OBJECT},  {"output_schema", VALUE_OBJECT},
    {"read_only", VALUE_BOOLEAN},  {"irreversible", VALUE_BOOLEAN}, {"asks", VALUE_BOOLEAN},
    {"unmarked", VALUE_BOOLEAN},   {"plain_json", VALUE_BOOLEAN},   {"files", VALUE_ARRAY},
    {"key", VALUE_ARRAY},          {"idempotent", VALUE_BOOLEAN},   {"takes_call", VALUE_BOOLEAN},
    {"defaults", VALUE_OBJECT},    {"binds", VALUE_BOOLEAN},        {0},
};

static int read_key(struct tool *tool, const json_t *definition, struct error *err)
{
    tool->key = value_member(definition, "key");
    if (tool->key && tool->read_only)
        return fail_config(err, 0, "a read-only tool has no effects for a key to tell apart");
    for (size_t i = 0; i < json_array_size(tool->key); i++) {
        const json_t *name = json_array_get(tool->key, i);
        const char *path = value_text(name);
        scoped_string first = span_copy((struct span){path, strcspn(path, ".")});
        if (value_type(name) != VALUE_STRING ||
            (schema_lacks_member(tool->schema, path) && schema_lacks_member(tool->schema, first)))
            return read_refuse(name, "the name of one of its arguments", err);
    }
    return 0;
}

static int read_traits(struct tool *tool, const json_t *definition, struct error *err)
{
    static const char *const others[] = {"name", "cost", "timeout", NULL};
    tool->schema = value_member(definition, "input_schema");
    if (read_shape(definition, definition_members, others, err) < 0)
        return -1;
    if (schema_require_patterns(tool->schema, err) < 0)
        return fail_within(err, "input_schema");
    if (read_member_duration(definition, "timeout", &tool->timeout_ms, err) < 0)
        return -1;
    const json_t *cost = value_member(definition, "cost");
    tool->cost = TOOL_COST_UNIT;
    if (cost && tool_read_cost(cost, &tool->cost, err) < 0)
        return fail_within(err, "cost");
    tool->read_only = json_is_true(json_object_get(definition, "read_only"));
    tool->irreversible = json_is_true(json_object_get(definition, "irreversible"));
    tool->is_unmarked = json_is_true(json_object_get(definition, "unmarked"));
    tool->asks = json_is_true(json_object_get(definition, "asks"));
    tool->idempotent = json_is_true(json_object_get(definition, "idempotent"));
    tool->binds = json_is_true(json_object_get(definition, "binds"));
    tool->takes_call = json_is_true(json_object_get(definition, "takes_call"));
    tool->takes_plain_json = json_is_true(json_object_get(definition, "plain_json"));
    tool->defaults = value_member(definition, "defaults");
    tool->has_schema_defaults = defaults_exist(tool->schema);
    if (tool->read_only && tool->irreversible)
        return fail_config(err, 0, "it cannot be both read_only and irreversible");
    return read_key(tool, definition, err) < 0 ? fail_within(err, "key") : 0;
}

int toolset_check_room(const struct toolset *tools, size_t more, struct error *err)
{
    return read_at_most(tools->count + more, TOOLS_MAX, err) < 0 ? fail_within(err, "tools") : 0;
}

int toolset_add(struct toolset *tools, json_t *definition, const struct tool_provider *provider,
                void *context, struct error *err)
{
    const json_t *name = json_object_get(definition, "name");
    if (value_type(name) != VALUE_STRING || !json_string_length(name) ||
        json_string_length(name) > NAME_MAX_BYTES)
        return fail_config(err, 0, "a tool needs a name, of at most %d bytes", NAME_MAX_BYTES);
    struct tool tool = {.name = json_string_value(name), .provider = provider, .context = context};
    if (toolset_check_room(tools, 1, err) < 0)
        return -1;
    if (toolset_get(tools, tool.name))
        return fail_config(err, 0, "two tools are named '%s'", tool.name);
    if (read_traits(&tool, definition, err) < 0)
        return fail_within(err, "tool '%s'", tool.name);
    tool.definition = json_incref(definition);
    if (!tools->indexes)
        tools->indexes = json_object();
    json_object_set_new_nocheck(tools->indexes, tool.name, json_integer((json_int_t)tools->count));
    tools->items = memory_grow(tools->items, tools->count, sizeof tool);
    tools->items[tools->count++] = tool;
    return 0;
}

const struct tool *toolset_find(const struct toolset *tools, const char *name, struct error *err)
{
    if (json_object_get(tools->indexes, name))
        return toolset_get(tools, name);
    error_set(err, ERROR_CONFIG, 0, "there is no tool named '%.100s'", name);
    value_suggest_key(tools->indexes, name, err);
    return NULL;
}

static void add_names(const json_t *list, struct strings *names)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *name = value_to_name(json_array_get(list, i));
        if (name)
            strings_add(names, name);
    }
}

void toolset_files(const struct toolset *tools, struct strings *paths)
{
    const json_t *previous = NULL;
    for (size_t i = 0; i < tools->count; i++) {
        const json_t *files = value_member(tools->items[i].definition, "files");
        if (files && !json_equal(files, previous))
            add_names(files, paths);
        previous = files;
    }
}

static json_t *describe(const struct tool *tool)
{
    json_t *parameters = json_array(), *aliases = json_object(), *keyword;
    scoped_json keywords = python_names_of_parameters(tool->schema);
    const char *name;
    json_object_foreach (keywords, name, keyword) {
        json_array_append_new(parameters, json_string(name));
        if (strcmp(name, json_string_value(keyword)) != 0)
            json_object_set_new(aliases, json_string_value(keyword), json_string(name));
    }
    json_t *entry = json_pack("{ss sO? so so}", "name", tool->name, "description",
                              json_object_get(tool->definition, "description"), "parameters",
                              parameters, "aliases", aliases);
    if (!json_object_size(aliases))
        json_object_del(entry, "aliases");
    return entry;
}

json_t *toolset_describe(const struct toolset *tools)
{
    json_t *list = json_array();
    for (size_t i = 0; i < tools->count; i++)
        json_array_append_new(list, describe(&tools->items[i]));
    return list;
}

void tool_free(struct tool *tool)
{
    json_decref(tool->definition);
    if (tool->provider && tool->provider->release)
        tool->provider->release(tool->context);
    *tool = (struct tool){0};
}

void toolset_free(struct toolset *tools)
{
    for (size_t i = 0; i < tools->count; i++)
        tool_free(&tools->items[i]);
    free(tools->items);
    json_decref(tools->indexes);
    *tools = (struct toolset){0};
}
