#include "gate/policy.h"

#include "json/read.h"
#include "json/schema/schema.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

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
    if (json_is_null(json_object_get(given, "when")))
        return fail_config(err, 0, "%s: when is null; leave it out to match every call",
                           rule->glob);
    rule->when = value_member(given, "when");
    if (rule->when && schema_require_checkable(rule->when, err) < 0)
        return fail_within(err, "%s: when", rule->glob);
    return 0;
}

/* A rule that is about several tools need only work for one of them. */
static int check_workable(const struct rule_entry *rule, const struct toolset *tools,
                          struct error *err)
{
    bool has_failed = false;
    if (schema_require_workable(rule->when, NULL, err) < 0)
        return fail_within(err, "the rule for %s cannot work", rule->glob);
    for (size_t i = 0; rule->when && !tools->may_have_changed && i < tools->count; i++) {
        const struct tool *tool = &tools->items[i];
        if (!glob_matches(rule->glob, tool->name))
            continue;
        if (schema_require_workable(rule->when, tool->schema, err) == 0)
            return 0;
        error_prefix(err, "the rule for %s cannot work", tool->name);
        has_failed = true;
    }
    return has_failed ? -1 : 0;
}

int policy_add(struct policy *policy, enum policy_action action, const json_t *rules,
               const struct toolset *tools, struct error *err)
{
    if (read_type(rules, VALUE_ARRAY, err) < 0)
        return -1;
    size_t i;
    json_t *given;
    json_array_foreach (rules, i, given) {
        struct rule_entry rule = {.action = action, .given = given};
        if (read_rule(&rule, given, err) < 0 || glob_check(rule.glob, tools, err) < 0 ||
            check_workable(&rule, tools, err) < 0)
            return -1;
        json_incref(given);
        policy->rules = memory_resize(policy->rules, policy->count + 1, sizeof rule);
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

enum policy_action policy_judge(const struct policy *policy, const struct tool *tool,
                                const json_t *args, char **reason)
{
    const struct rule_entry *strongest = NULL;
    enum schema_verdict strongest_verdict = SCHEMA_MISMATCH;
    for (size_t i = 0; i < policy->count; i++) {
        const struct rule_entry *rule = &policy->rules[i];
        if (strongest && rule->action <= strongest->action)
            continue;
        enum schema_verdict verdict = match_rule(rule, tool, args);
        if (verdict != SCHEMA_MISMATCH) {
            strongest = rule;
            strongest_verdict = verdict;
        }
    }
    if (strongest) {
        if (strongest->action != POLICY_ALLOW)
            *reason = describe_match(strongest, strongest_verdict);
        return strongest->action;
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
    *policy = (struct policy){0};
}
