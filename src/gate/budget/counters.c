#include "gate/budget/counters.h"

#include "gate/policy.h"
#include "json/read.h"

#include <stdlib.h>
#include <sys/param.h>

#define PER_TOOL_MAX 10000
#define COUNT_MAX 1000000000000000ULL
/* Sums stop here. That is at or past every limit, cannot overflow, and is a small JSON integer. */
#define AMOUNT_MAX 999999999999999999LL

const char *const limit_keys[] = {
    [METRIC_CALLS] = "calls",
    [METRIC_COST] = "cost",
    [METRIC_IRREVERSIBLE] = "irreversible",
    [METRIC_MODEL_TURNS] = "model_turns",
    [METRIC_RUNS] = "runs",
    [METRIC_PER_TOOL] = "per_tool",
    "daily",
    NULL,
};

static const char *stored_key(enum budget_metric metric)
{
    return metric == METRIC_COST ? "cost_billionths" : limit_keys[metric];
}

json_t *limit_amount_json(const struct limit *limit, int64_t amount)
{
    if (limit->metric != METRIC_COST)
        return json_integer(amount);
    return amount % TOOL_COST_UNIT ? json_real((double)amount / TOOL_COST_UNIT)
                                   : json_integer(amount / TOOL_COST_UNIT);
}

int limit_read_amount(const struct limit *limit, const json_t *value, int64_t *amount,
                      struct error *err)
{
    if (limit->metric == METRIC_COST)
        return tool_read_cost(value, amount, err);
    return read_count(value, 0, COUNT_MAX, (uint64_t *)amount, err);
}

static int add_limit(struct limits *limits, struct limit limit, const char *glob,
                     const json_t *most, struct error *err)
{
    if (limit_read_amount(&limit, most, &limit.most, err) < 0)
        return -1;
    limit.glob = glob ? string_copy(glob) : NULL;
    limits->items = memory_grow(limits->items, limits->count, sizeof limit);
    limits->items[limits->count++] = limit;
    return 0;
}

static int read_metric(struct limits *limits, struct limit limit, const json_t *value,
                       const struct toolset *tools, struct error *err)
{
    if (limit.metric == METRIC_RUNS && !limit.is_daily)
        return fail_config(err, 0, "it belongs under \"daily\"");
    if (limit.metric != METRIC_PER_TOOL)
        return add_limit(limits, limit, NULL, value, err);
    const char *glob;
    const json_t *most;
    if (read_entries(value, PER_TOOL_MAX, err) < 0)
        return -1;
    json_object_foreach ((json_t *)value, glob, most) {
        if (glob_check(glob, tools, err) < 0 || add_limit(limits, limit, glob, most, err) < 0)
            return -1;
    }
    return read_type(value, VALUE_OBJECT, err);
}

static int read_scope(struct limits *limits, const json_t *scope, bool is_daily,
                      const struct toolset *tools, struct error *err)
{
    if (read_type(scope, VALUE_OBJECT, err) < 0 || value_check_keys(scope, limit_keys, err) < 0)
        return -1;
    for (enum budget_metric metric = 0; metric <= METRIC_PER_TOOL; metric++) {
        const json_t *value = value_member(scope, limit_keys[metric]);
        struct limit limit = {.metric = metric, .is_daily = is_daily};
        if (value && read_metric(limits, limit, value, tools, err) < 0)
            return fail_within(err, "%s", limit_keys[metric]);
    }
    const json_t *daily = value_member(scope, "daily");
    if (daily && is_daily)
        return fail_config(err, 0, "\"daily\" cannot hold another");
    return daily && read_scope(limits, daily, true, tools, err) < 0 ? fail_within(err, "daily") : 0;
}

int limits_read(struct limits *limits, const json_t *budget, const struct toolset *tools,
                struct error *err)
{
    return read_scope(limits, budget, false, tools, err);
}

bool limits_have_daily(const struct limits *limits)
{
    for (size_t i = 0; i < limits->count; i++) {
        if (limits->items[i].is_daily)
            return true;
    }
    return false;
}

void limits_free(struct limits *limits)
{
    for (size_t i = 0; i < limits->count; i++)
        free(limits->items[i].glob);
    free(limits->items);
    *limits = (struct limits){0};
}

int64_t limit_share(const struct limit *limit, const struct spending *spending)
{
    if (limit->metric == METRIC_PER_TOOL)
        return spending->tool && glob_matches(limit->glob, spending->tool);
    return spending->amounts[limit->metric];
}

static int64_t sum(int64_t a, int64_t b)
{
    return MIN(MAX(a + b, 0), AMOUNT_MAX);
}

int64_t limit_used(const struct limit *limit, const struct budget_counters *counters)
{
    if (limit->metric != METRIC_PER_TOOL)
        return counters->amounts[limit->metric];
    if (glob_is_plain(limit->glob))
        return sum(0, json_integer_value(json_object_get(counters->calls_by_tool, limit->glob)));
    int64_t used = 0;
    const char *tool;
    const json_t *calls;
    json_object_foreach (counters->calls_by_tool, tool, calls)
        used = sum(used, glob_matches(limit->glob, tool) ? json_integer_value(calls) : 0);
    return used;
}

bool limit_refuses(const struct limit *limit, const struct budget_counters *counters,
                   const struct spending *spending)
{
    int64_t share = limit_share(limit, spending);
    return share && limit_used(limit, counters) + share > limit->most;
}

void budget_counters_add(struct budget_counters *counters, const struct spending *spending,
                         int sign)
{
    for (enum budget_metric metric = 0; metric < METRIC_PER_TOOL; metric++)
        counters->amounts[metric] =
            sum(counters->amounts[metric], sign * spending->amounts[metric]);
    if (!spending->tool)
        return;
    if (!counters->calls_by_tool)
        counters->calls_by_tool = json_object();
    int64_t calls = json_integer_value(json_object_get(counters->calls_by_tool, spending->tool));
    json_object_set_new(counters->calls_by_tool, spending->tool, json_integer(sum(calls, sign)));
}

json_t *budget_counters_json(const struct budget_counters *counters)
{
    json_t *json = json_object();
    for (enum budget_metric metric = 0; metric < METRIC_PER_TOOL; metric++)
        json_object_set_new(json, stored_key(metric), json_integer(counters->amounts[metric]));
    json_object_set_new(json, stored_key(METRIC_PER_TOOL),
                        counters->calls_by_tool ? json_copy(counters->calls_by_tool)
                                                : json_object());
    return json;
}

static bool is_amount(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

int budget_counters_read(struct budget_counters *counters, const json_t *json, struct error *err)
{
    json_t *by_tool = json_object_get(json, stored_key(METRIC_PER_TOOL)), *value;
    bool is_valid = json_is_object(by_tool);
    const char *tool;
    json_object_foreach (by_tool, tool, value)
        is_valid &= is_amount(value);
    for (enum budget_metric metric = 0; metric < METRIC_PER_TOOL; metric++) {
        value = json_object_get(json, stored_key(metric));
        is_valid &= is_amount(value);
        counters->amounts[metric] = json_integer_value(value);
    }
    counters->calls_by_tool = is_valid ? json_copy(by_tool) : NULL;
    return is_valid ? 0 : fail_config(err, 0, "a count is missing, or is not a whole number");
}

void budget_counters_free(struct budget_counters *counters)
{
    json_decref(counters->calls_by_tool);
    *counters = (struct budget_counters){0};
}
