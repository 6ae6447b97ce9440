/* The rules that allow a call, deny it, or ask a person. */
#pragma once

#include "tools/tool.h"

/* A later one beats an earlier one. */
enum policy_action {
    POLICY_ALLOW,
    POLICY_ASK,
    POLICY_DENY,
};

struct policy {
    struct rule_entry {
        enum policy_action action;
        json_t *given; /* a glob, or a map with "tool" and "when" */
        const char *glob;
        const json_t *when;
    } * rules;
    size_t count;
    /* Indexes in `rules`, so that a call meets only the rules that may be about its tool. */
    json_t *by_name;        /* a list for each plain glob */
    json_t *with_wildcards; /* one list */
};

/* Whether it has no wildcard, and so matches only itself. */
bool glob_is_plain(const char *glob);
bool glob_matches(const char *glob, const char *name);
/* Fails for a plain name that is no tool's, which would leave the tool that was meant unguarded. */
int glob_check(const char *glob, const struct toolset *tools, struct error *err);

int policy_add(struct policy *policy, enum policy_action action, const json_t *rules,
               const struct toolset *tools, struct error *err);
/* `*reason` gets a phrase for free(), unless the call is allowed. */
enum policy_action policy_judge(const struct policy *policy, const struct tool *tool,
                                const json_t *args, char **reason);
void policy_free(struct policy *policy);
