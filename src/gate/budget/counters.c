#include "gate/budget/counters.h"

#include "gate/policy.h"
#include "json/read.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COUNT_MAX 1000000000000000ULL
/* Sums stop here. That is at or past every limit, cannot overflow, and is a small JSON integer. */
#define AMOUNT_MAX 999999999999999999LL

static const char *const limit_keys[] = {
    [MEASURE_CALLS] = "calls",
    [MEASURE_COST] = "cost",
    [MEASURE_IRREVERSIBLE] = "irreversible",
    [MEASURE_MODEL_TURNS] = "model_turns",
    [MEASURE_RUNS] = "runs",
    [MEASURE_PER_TOOL] = "per_tool",
    "daily",
    NULL,
};

const char *measure_name(enum measure measure)
{
    return limit_keys[measure];
}

static const char *stored_key(enum measure measure)
{
    return measure == MEASURE_COST ? "cost_billionths" : limit_keys[measure];
}

json_t *limit_amount_json(const struct limit *limit, int64_t amount)
{
    if (limit->measure != MEASURE_COST)
        return json_integer(amount);
    return amount % TOOL_COST_UNIT ? json_real((double)amount / TOOL_COST_UNIT)
                                   : json_integer(amount / TOOL_COST_UNIT);
}

int limit_read_amount(const struct limit *limit, const json_t *value, int64_t *amount,
                      struct error *err)
{
    if (limit->measure == MEASURE_COST)
        return tool_read_cost(value, amount, err);
    return read_count(value, 0, COUNT_MAX, (uint64_t *)amount, err);
}

static int add_limit(struct limits *limits, struct limit limit, const char *glob,
                     const json_t *most, struct error *err)
{
    if (limit_read_amount(&limit, most, &limit.most, err) < 0)
        return -1;
    limit.glob = glob ? string_copy(glob) : NULL;
    limits->items = memory_resize(limits->items, limits->count + 1, sizeof limit);
    limits->items[limits->count++] = limit;
    return 0;
}

static int read_measure(struct limits *limits, struct limit limit, const json_t *value,
                        const struct toolset *tools, struct error *err)
{
    if (limit.measure == MEASURE_RUNS && !limit.is_daily)
        return fail_config(err, 0, "it belongs under \"daily\"");
    if (limit.measure != MEASURE_PER_TOOL)
        return add_limit(limits, limit, NULL, value, err);
    const char *glob;
    const json_t *most;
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
    for (enum measure measure = 0; measure <= MEASURE_PER_TOOL; measure++) {
        const json_t *value = value_member(scope, limit_keys[measure]);
        struct limit limit = {.measure = measure, .is_daily = is_daily};
        if (value && read_measure(limits, limit, value, tools, err) < 0)
            return fail_within(err, "%s", limit_keys[measure]);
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
    if (limit->measure == MEASURE_PER_TOOL)
        return spending->tool && glob_matches(limit->glob, spending->tool);
    return spending->amounts[limit->measure];
}

static int64_t sum(int64_t a, int64_t b)
{
    return MIN(MAX(a + b, 0), AMOUNT_MAX);
}

int64_t limit_used(const struct limit *limit, const struct tally *tally)
{
    if (limit->measure != MEASURE_PER_TOOL)
        return tally->amounts[limit->measure];
    int64_t used = 0;
    const char *tool;
    const json_t *calls;
    json_object_foreach (tally->calls_by_tool, tool, calls)
        used = sum(used, glob_matches(limit->glob, tool) ? json_integer_value(calls) : 0);
    return used;
}

bool limit_refuses(const struct limit *limit, const struct tally *tally,
                   const struct spending *spending)
{
    int64_t share = limit_share(limit, spending);
    return share && limit_used(limit, tally) + share > limit->most;
}

void tally_add(struct tally *tally, const struct spending *spending, int sign)
{
    for (enum measure measure = 0; measure < MEASURE_PER_TOOL; measure++)
        tally->amounts[measure] = sum(tally->amounts[measure], sign * spending->amounts[measure]);
    if (!spending->tool)
        return;
    if (!tally->calls_by_tool)
        tally->calls_by_tool = json_object();
    int64_t calls = json_integer_value(json_object_get(tally->calls_by_tool, spending->tool));
    json_object_set_new(tally->calls_by_tool, spending->tool, json_integer(sum(calls, sign)));
}

json_t *tally_json(const struct tally *tally)
{
    json_t *json = json_object();
    for (enum measure measure = 0; measure < MEASURE_PER_TOOL; measure++)
        json_object_set_new(json, stored_key(measure), json_integer(tally->amounts[measure]));
    json_object_set_new(json, stored_key(MEASURE_PER_TOOL),
                        tally->calls_by_tool ? json_copy(tally->calls_by_tool) : json_object());
    return json;
}

static bool is_amount(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

int tally_read(struct tally *tally, const json_t *json, struct error *err)
{
    json_t *by_tool = json_object_get(json, stored_key(MEASURE_PER_TOOL)), *value;
    bool is_sound = json_is_object(by_tool);
    const char *tool;
    json_object_foreach (by_tool, tool, value)
        is_sound &= is_amount(value);
    for (enum measure measure = 0; measure < MEASURE_PER_TOOL; measure++) {
        value = json_object_get(json, stored_key(measure));
        is_sound &= is_amount(value);
        tally->amounts[measure] = json_integer_value(value);
    }
    tally->calls_by_tool = is_sound ? json_copy(by_tool) : NULL;
    return is_sound ? 0 : fail_config(err, 0, "a count is missing, or is not a whole number");
}

void tally_free(struct tally *tally)
{
    json_decref(tally->calls_by_tool);
    *tally = (struct tally){0};
}
