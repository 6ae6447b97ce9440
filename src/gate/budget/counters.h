/* What has been spent, and the limits on it. */
#pragma once

#include "tools/tool.h"

enum measure {
    MEASURE_CALLS,
    MEASURE_COST, /* in TOOL_COST_UNIT */
    MEASURE_IRREVERSIBLE,
    MEASURE_MODEL_TURNS,
    MEASURE_RUNS,
    MEASURE_PER_TOOL, /* a limit's only: the calls of the tools that its glob matches, together */
};

struct spending {
    int64_t amounts[MEASURE_PER_TOOL];
    const char *tool; /* NULL if it is not a call */
};

struct tally {
    int64_t amounts[MEASURE_PER_TOOL];
    json_t *calls_by_tool; /* may be NULL */
};

struct limit {
    enum measure measure;
    char *glob;
    bool is_daily;
    int64_t most;
    bool was_warned_of, was_appealed; /* to the budget callback, at this height */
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
const char *measure_name(enum measure measure);
/* An amount as users write it, and back. */
json_t *limit_amount_json(const struct limit *limit, int64_t amount);
int limit_read_amount(const struct limit *limit, const json_t *value, int64_t *amount,
                      struct error *err);

/* How much of `spending` counts against `limit`. */
int64_t limit_share(const struct limit *limit, const struct spending *spending);
int64_t limit_used(const struct limit *limit, const struct tally *tally);
bool limit_refuses(const struct limit *limit, const struct tally *tally,
                   const struct spending *spending);

/* `sign` is 1 to spend and -1 to give back. */
void tally_add(struct tally *tally, const struct spending *spending, int sign);
json_t *tally_json(const struct tally *tally);
int tally_read(struct tally *tally, const json_t *json, struct error *err);
void tally_free(struct tally *tally);
