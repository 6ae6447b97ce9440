/* What has been spent, and the limits on it. */
#pragma once

#include "tools/tool.h"

enum budget_metric {
    METRIC_CALLS,
    METRIC_COST, /* in TOOL_COST_UNIT */
    METRIC_IRREVERSIBLE,
    METRIC_MODEL_TURNS,
    METRIC_RUNS,
    METRIC_PER_TOOL, /* only for a limit: the total calls of the tools that its glob matches */
};

struct spending {
    int64_t amounts[METRIC_PER_TOOL];
    const char *tool; /* NULL if it is not a call */
};

struct budget_counters {
    int64_t amounts[METRIC_PER_TOOL];
    json_t *calls_by_tool; /* may be NULL */
};

struct limit {
    enum budget_metric metric;
    char *glob;
    bool is_daily;
    int64_t most;
    bool was_warned_of, raise_was_requested; /* of the budget callback, since `most` last changed */
};

struct limits {
    struct limit *items;
    size_t count;
};

/* Reads the "budget" setting. */
int limits_read(struct limits *limits, const json_t *budget, const struct toolset *tools,
                struct error *err);
bool limits_have_daily(const struct limits *limits);
void limits_free(struct limits *limits);
extern const char *const limit_keys[]; /* by metric */
/* An amount as users write it, and back. */
json_t *limit_amount_json(const struct limit *limit, int64_t amount);
int limit_read_amount(const struct limit *limit, const json_t *value, int64_t *amount,
                      struct error *err);

/* How much of `spending` counts against `limit`. */
int64_t limit_share(const struct limit *limit, const struct spending *spending);
int64_t limit_used(const struct limit *limit, const struct budget_counters *counters);
bool limit_refuses(const struct limit *limit, const struct budget_counters *counters,
                   const struct spending *spending);

/* `sign` is 1 to spend and -1 to give back. */
void budget_counters_add(struct budget_counters *counters, const struct spending *spending,
                         int sign);
json_t *budget_counters_json(const struct budget_counters *counters);
int budget_counters_read(struct budget_counters *counters, const json_t *json, struct error *err);
void budget_counters_free(struct budget_counters *counters);
