#include "gate/policy.h"

#include "json/read.h"
#include "json/schema/schema.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define RULES_MAX 50000
#define WILDCARD_RULES_MAX 1000

bool glob_is_plain(const char *glob)
{
    return !strpbrk(glob, "*?[");
}

bool glob_matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, FNM_NOESCAPE) == 0;
}

int glob_check(const char *glob, const struct toolset *tools, struct error *err)
{
    return tools->may_have_changed || !glob_is_plain(glob) || toolset_find(tools, glob, err) ? 0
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
    if (json_is_null(json_object_get(given, "when")))
        return fail_config(err, 0, "%s: when is null; leave it out to match every call",
                           rule->glob);
    rule->when = value_member(given, "when");
    if (rule->when && schema_require_checkable(rule->when, err) < 0)
        return fail_within(err, "%s: when", rule->glob);
    return 0;
}

static int check_workable_for(const struct rule_entry *rule, const struct tool *tool,
                              struct error *err)
{
    if (schema_require_workable(rule->when, tool->schema, err) < 0)
        return fail_within(err, "the rule for %s cannot work", tool->name);
    return 0;
}

/* A rule that is about several tools need only work for one of them. */
static int check_workable(const struct rule_entry *rule, const struct toolset *tools,
                          struct error *err)
{
    if (schema_require_workable(rule->when, NULL, err) < 0)
        return fail_within(err, "the rule for %s cannot work", rule->glob);
    if (!rule->when || tools->may_have_changed)
        return 0;
    if (glob_is_plain(rule->glob))
        return check_workable_for(rule, toolset_get(tools, rule->glob), err);
    bool has_failed = false;
    for (size_t i = 0; i < tools->count; i++) {
        if (!glob_matches(rule->glob, tools->items[i].name))
            continue;
        if (check_workable_for(rule, &tools->items[i], err) == 0)
            return 0;
        has_failed = true;
    }
    return has_failed ? -1 : 0;
}

static json_t *indexes_for(struct policy *policy, const char *glob)
{
    if (!glob_is_plain(glob))
        return policy->with_wildcards = policy->with_wildcards ?: json_array();
    policy->by_name = policy->by_name ?: json_object();
    if (!json_object_get(policy->by_name, glob))
        json_object_set_new_nocheck(policy->by_name, glob, json_array());
    return json_object_get(policy->by_name, glob);
}

static int check_counts(const struct policy *policy, const json_t *rules, struct error *err)
{
    size_t wildcards = json_array_size(policy->with_wildcards), i;
    const json_t *given;
    if (read_at_most(policy->count + json_array_size(rules), RULES_MAX, err) < 0)
        return fail_within(err, "a gate's rules");
    json_array_foreach (rules, i, given)
        wildcards += !glob_is_plain(value_text(json_object_get(given, "tool") ?: given));
    if (read_at_most(wildcards, WILDCARD_RULES_MAX, err) < 0)
        return fail_within(err, "a gate's rules with wildcards");
    return 0;
}

int policy_add(struct policy *policy, enum policy_action action, const json_t *rules,
               const struct toolset *tools, struct error *err)
{
    if (read_type(rules, VALUE_ARRAY, err) < 0 || check_counts(policy, rules, err) < 0)
        return -1;
    size_t i;
    json_t *given;
    json_array_foreach (rules, i, given) {
        struct rule_entry rule = {.action = action, .given = given};
        if (read_rule(&rule, given, err) < 0 || glob_check(rule.glob, tools, err) < 0 ||
            check_workable(&rule, tools, err) < 0)
            return -1;
        json_incref(given);
        json_array_append_new(indexes_for(policy, rule.glob),
                              json_integer((json_int_t)policy->count));
        policy->rules = memory_grow(policy->rules, policy->count, sizeof rule);
        policy->rules[policy->count++] = rule;
    }
    return 0;
}

/* An ask or deny rule for TOOL covers SERVER.TOOL too. */
static bool glob_covers(const struct rule_entry *rule, const struct tool *tool)
{
    const char *dot = rule->action != POLICY_ALLOW ? strchr(tool->name, '.') : NULL;
    return glob_matches(rule->glob, tool->name) || (dot && glob_matches(rule->glob, dot + 1));
}

/* A rule for many tools says by "required" which of them it is about. */
static bool is_about(const struct rule_entry *rule, const struct tool *tool, const json_t *args)
{
    if (strcmp(rule->glob, tool->name) == 0)
        return true;
    const json_t *required = json_object_get(rule->when, "required");
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = value_text(json_array_get(required, i));
        if (schema_lacks_member(tool->schema, name) && !json_object_get(args, name))
            return false;
    }
    return glob_covers(rule, tool);
}

/* Arguments that cannot be checked against a rule's schema never match an allow rule, and always
 * match an ask or deny rule. */
static enum schema_verdict match_rule(const struct rule_entry *rule, const struct tool *tool,
                                      const json_t *args)
{
    if (!is_about(rule, tool, args))
        return SCHEMA_MISMATCH;
    enum schema_verdict verdict = schema_check_rule(rule->when, args);
    return rule->action == POLICY_ALLOW && verdict != SCHEMA_MATCH ? SCHEMA_MISMATCH : verdict;
}

static char *describe_match(const struct rule_entry *rule, enum schema_verdict verdict)
{
    const char *action = rule->action == POLICY_ASK ? "ask" : "deny";
    if (verdict != SCHEMA_MATCH)
        return string_format("the %s rule '%s' may match these arguments: a value that it "
                             "speaks of is absent, of another type, or cannot be checked",
                             action, rule->glob);
    return string_format("the %s rule '%s' matches%s", action, rule->glob,
                         rule->when ? " these arguments" : "");
}

/* The search for the rule that decides a call. */
struct rule_search {
    const struct tool *tool;
    const json_t *args;
    const struct rule_entry *strongest;
    enum schema_verdict verdict;
};

/* Of two rules with the same action, the earlier gives the reason. */
static bool is_stronger(const struct rule_entry *rule, const struct rule_entry *other)
{
    return !other || rule->action > other->action ||
           (rule->action == other->action && rule < other);
}

static void try_rules(const struct policy *policy, const json_t *indexes,
                      struct rule_search *search)
{
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        const struct rule_entry *rule =
            &policy->rules[json_integer_value(json_array_get(indexes, i))];
        if (!is_stronger(rule, search->strongest))
            continue;
        enum schema_verdict verdict = match_rule(rule, search->tool, search->args);
        if (verdict != SCHEMA_MISMATCH) {
            search->strongest = rule;
            search->verdict = verdict;
        }
    }
}

enum policy_action policy_judge(const struct policy *policy, const struct tool *tool,
                                const json_t *args, char **reason)
{
    struct rule_search search = {.tool = tool, .args = args};
    const char *dot = strchr(tool->name, '.');
    try_rules(policy, json_object_get(policy->by_name, tool->name), &search);
    try_rules(policy, dot ? json_object_get(policy->by_name, dot + 1) : NULL, &search);
    try_rules(policy, policy->with_wildcards, &search);
    if (search.strongest) {
        if (search.strongest->action != POLICY_ALLOW)
            *reason = describe_match(search.strongest, search.verdict);
        return search.strongest->action;
    }
    if (!tool->irreversible && !tool->asks)
        return POLICY_ALLOW;
    *reason =
        string_copy(tool->asks ? "the tool is not marked read-only" : "the tool is irreversible");
    return POLICY_ASK;
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        json_decref(policy->rules[i].given);
    free(policy->rules);
    json_decref(policy->by_name);
    json_decref(policy->with_wildcards);
    *policy = (struct policy){0};
}
