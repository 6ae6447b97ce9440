#include "gate/loop_detect.h"

#include "json/read.h"

#include <string.h>

#define REPEATS 3
#define PERIOD_MAX (LOOP_HISTORY / REPEATS)
#define FAILING_WINDOW 10
/* A gap this long between calls is taken for a deliberate pause, and so is a call that takes
 * LONG_POLL_MS. */
#define PAUSE_NS 8000000
#define LONG_POLL_MS 500
#define EMPTY_LENGTH_MAX 16

const char *const loop_signal_names[] = {"stuck", "loop", "empty", "failing", NULL};
const char *const loop_action_names[] = {"log", "ask", "stop"};

const char *const loop_signal_descriptions[] = {
    [LOOP_SIGNAL_STUCK] = "is stuck: the same call gave the same result 3 times, with no pause",
    [LOOP_SIGNAL_LOOP] =
        "is in a loop: the same calls gave the same results 3 times, with no pause",
    [LOOP_SIGNAL_EMPTY] = "is empty: it returned nothing 3 times in a row",
    [LOOP_SIGNAL_FAILING] = "is failing: 5 of its last 10 calls failed",
};

static int read_action(const json_t *value, enum loop_action *action, struct error *err)
{
    for (*action = 0; *action <= LOOP_ACTION_STOP; ++*action) {
        if (value_is(value, loop_action_names[*action]))
            return 0;
    }
    return read_refuse(value, "\"log\", \"ask\" or \"stop\"", err);
}

int loop_actions_read(const json_t *map, enum loop_action actions[LOOP_SIGNAL_COUNT],
                      struct error *err)
{
    if (read_type(map, VALUE_OBJECT, err) < 0 || value_check_keys(map, loop_signal_names, err) < 0)
        return -1;
    for (enum loop_signal kind = 0; kind < LOOP_SIGNAL_COUNT; kind++) {
        const json_t *value = value_member(map, loop_signal_names[kind]);
        if (value && read_action(value, &actions[kind], err) < 0)
            return fail_within(err, "%s", loop_signal_names[kind]);
    }
    return 0;
}

struct observation loop_detector_begin(struct loop_detector *detector, const struct tool *tool,
                                       struct digest call)
{
    bool after_pause = uv_hrtime() - detector->last_activity_ns >= PAUSE_NS;
    return (struct observation){.tool = tool, .call = call, .after_pause = after_pause};
}

/* Whether the latest calls are the same `period` calls over and over, and `next` starts them again.
 * A program that polls pauses in every round, so a single pause, which a busy host can cause, does
 * not count as polling. */
static bool repeats(const struct loop_detector *detector, size_t period,
                    const struct observation *next)
{
    const struct observation *recent = detector->recent;
    size_t length = REPEATS * period, pauses = next->after_pause;
    if (detector->count < length || !digest_equals(next->call, recent[period - 1].call))
        return false;
    for (size_t i = 0; i + 1 < length; i++)
        pauses += recent[i].after_pause;
    for (size_t i = period; i < length; i++) {
        if (!digest_equals(recent[i].call, recent[i - period].call) ||
            !digest_equals(recent[i].result, recent[i - period].result))
            return false;
    }
    return pauses < REPEATS - 1;
}

static bool loops(const struct loop_detector *detector, const struct observation *next)
{
    for (size_t period = 2; period <= PERIOD_MAX; period++) {
        if (repeats(detector, period, next))
            return !repeats(detector, 1, next);
    }
    return false;
}

static bool stays_empty(const struct loop_detector *detector, const struct observation *next)
{
    size_t pauses = next->after_pause;
    for (size_t i = 0; i < REPEATS; i++) {
        const struct observation *past = &detector->recent[i];
        if (i == detector->count || past->tool != next->tool || !past->is_empty)
            return false;
        pauses += i + 1 < REPEATS && past->after_pause;
    }
    return pauses < REPEATS - 1;
}

static bool keeps_failing(const struct loop_detector *detector, const struct observation *next)
{
    size_t seen = 0, failures = 0;
    for (size_t i = 0; i < detector->count && seen < FAILING_WINDOW; i++) {
        bool is_same_tool = detector->recent[i].tool == next->tool;
        seen += is_same_tool;
        failures += is_same_tool && detector->recent[i].has_failed;
    }
    return failures >= FAILING_WINDOW / 2;
}

bool loop_detector_shows(const struct loop_detector *detector, enum loop_signal kind,
                         const struct observation *next)
{
    switch (kind) {
    case LOOP_SIGNAL_STUCK:
        return repeats(detector, 1, next);
    case LOOP_SIGNAL_LOOP:
        return loops(detector, next);
    case LOOP_SIGNAL_EMPTY:
        return stays_empty(detector, next);
    default:
        return keeps_failing(detector, next);
    }
}

/* A tool with effects often has nothing to say, so its null is not an empty reply. */
static bool is_empty(const struct tool *tool, struct span answer)
{
    scoped_json value = answer.length <= EMPTY_LENGTH_MAX ? value_try_parse(answer) : NULL;
    if (json_is_null(value))
        return tool->read_only;
    return value_type(value) >= VALUE_STRING &&
           !(json_string_length(value) + json_array_size(value) + json_object_size(value));
}

void loop_detector_end(struct loop_detector *detector, struct observation observation,
                       bool has_failed, struct span answer, uint64_t duration_ms)
{
    observation.result = digest_of(answer);
    observation.has_failed = has_failed;
    observation.is_empty = !has_failed && is_empty(observation.tool, answer);
    observation.after_pause |= duration_ms >= LONG_POLL_MS;
    memmove(detector->recent + 1, detector->recent, (LOOP_HISTORY - 1) * sizeof observation);
    detector->recent[0] = observation;
    detector->count += detector->count < LOOP_HISTORY;
    detector->last_activity_ns = uv_hrtime();
}
