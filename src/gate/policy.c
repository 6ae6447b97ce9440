#include "gate/policy.h"

#include "json/read.h"
#include "json/schema.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define NO_ARGUMENT "%s has no argument named '%s'"

bool glob_matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, FNM_NOESCAPE) == 0;
}

int glob_check(const char *glob, const struct toolset *tools, struct error *err)
{
    return tools->may_have_changed || strpbrk(glob, "*?[") || toolset_find(tools, glob, err) ? 0
                                                                                             : -1;
}

static int read_rule(struct rule_entry *rule, const json_t *given, struct error *err)
{
    static const char *const keys[] = {"tool", "when", NULL};
    const json_t *glob = json_is_object(given) ? json_object_get(given, "tool") : given;
    if (value_check_keys(given, keys, err) < 0)
        return -1;
    rule->glob = value_type(glob) == VALUE_STRING ? json_string_value(glob) : NULL;
    if (!rule->glob)
        return read_refuse(given, "a glob, or {\"tool\": glob, \"when\": schema}", err);
    rule->when = value_member(given, "when");
    if (rule->when && schema_require_checkable(rule->when, err) < 0)
        return fail_within(err, "%s: when", rule->glob);
    return 0;
}

/* A misspelled argument would make the rule match always, or never. */
static int check_argument_names(const struct rule_entry *rule, const struct toolset *tools,
                                struct error *err)
{
    const struct tool *tool = tools->may_have_changed ? NULL : toolset_get(tools, rule->glob);
    const json_t *known = tool ? json_object_get(tool->schema, "properties") : NULL, *unused;
    if (!known || !json_is_false(json_object_get(tool->schema, "additionalProperties")) ||
        json_object_get(tool->schema, "patternProperties"))
        return 0;
    const char *name;
    json_object_foreach (json_object_get(rule->when, "properties"), name, unused) {
        if (!json_object_get(known, name))
            return fail_config(err, 0, NO_ARGUMENT, tool->name, name);
    }
    const json_t *required = json_object_get(rule->when, "required");
    for (size_t i = 0; (name = json_string_value(json_array_get(required, i))); i++) {
        if (!json_object_get(known, name))
            return fail_config(err, 0, NO_ARGUMENT, tool->name, name);
    }
    return 0;
}

int policy_add(struct policy *policy, enum ruling ruling, const json_t *rules,
               const struct toolset *tools, struct error *err)
{
    if (read_type(rules, VALUE_ARRAY, err) < 0)
        return -1;
    size_t i;
    json_t *given;
    json_array_foreach (rules, i, given) {
        struct rule_entry rule = {.ruling = ruling, .given = given};
        if (read_rule(&rule, given, err) < 0 || glob_check(rule.glob, tools, err) < 0 ||
            check_argument_names(&rule, tools, err) < 0)
            return -1;
        json_incref(given);
        policy->rules = memory_resize(policy->rules, policy->count + 1, sizeof rule);
        policy->rules[policy->count++] = rule;
    }
    return 0;
}

/* Arguments that defy a rule's schema are not let in by it, and do not slip past it. */
static bool rule_matches(const struct rule_entry *rule, const struct tool *tool, const json_t *args)
{
    if (!glob_matches(rule->glob, tool->name))
        return false;
    struct error unused;
    enum schema_verdict verdict = schema_check(rule->when, args, &unused);
    return rule->ruling == RULING_ALLOW ? verdict == SCHEMA_MATCH : verdict != SCHEMA_MISMATCH;
}

enum ruling policy_judge(const struct policy *policy, const struct tool *tool, const json_t *args,
                         char **reason)
{
    const struct rule_entry *strongest = NULL;
    for (const struct rule_entry *rule = policy->rules;
         rule && rule < policy->rules + policy->count; rule++) {
        if ((!strongest || rule->ruling > strongest->ruling) && rule_matches(rule, tool, args))
            strongest = rule;
    }
    enum ruling by_default = tool->irreversible || tool->asks ? RULING_ASK : RULING_ALLOW;
    enum ruling ruling = strongest ? strongest->ruling : by_default;
    if (ruling != RULING_ALLOW && !strongest)
        *reason = string_copy(tool->asks ? "the tool is not marked read-only"
                                         : "the tool is irreversible");
    else if (ruling != RULING_ALLOW)
        *reason = string_format("the %s rule '%s' matches%s", ruling == RULING_ASK ? "ask" : "deny",
                                strongest->glob, strongest->when ? " these arguments" : "");
    return ruling;
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        json_decref(policy->rules[i].given);
    free(policy->rules);
    *policy = (struct policy){0};
}
