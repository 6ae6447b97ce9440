#include "gate/loop_detect.h"

#include "json/read.h"

#include <string.h>

#define REPEATS 3
#define PERIOD_MAX (HEALTH_HISTORY / REPEATS)
#define FAILING_WINDOW 10
/* A program that waits this long between calls meant to, and so did a tool that takes this long. */
#define PAUSE_NS 8000000
#define LONG_POLL_MS 500
#define EMPTY_LENGTH_MAX 16

static const char *const symptom_names[] = {"stuck", "loop", "empty", "failing", NULL};
static const char *const treatment_names[] = {"log", "ask", "stop"};

const char *symptom_name(enum symptom symptom)
{
    return symptom_names[symptom];
}

const char *treatment_name(enum treatment treatment)
{
    return treatment_names[treatment];
}

const char *symptom_description(enum symptom symptom)
{
    static const char *const descriptions[] = {
        [SYMPTOM_STUCK] = "is stuck: the same call gave the same result 3 times, with no pause",
        [SYMPTOM_LOOP] =
            "is in a loop: the same calls gave the same results 3 times, with no pause",
        [SYMPTOM_EMPTY] = "is empty: it returned nothing 3 times in a row",
        [SYMPTOM_FAILING] = "is failing: 5 of its last 10 calls failed",
    };
    return descriptions[symptom];
}

static int read_treatment(const json_t *value, enum treatment *treatment, struct error *err)
{
    for (*treatment = 0; json_is_string(value) && *treatment <= TREATMENT_STOP; ++*treatment) {
        if (strcmp(json_string_value(value), treatment_names[*treatment]) == 0)
            return 0;
    }
    return read_refuse(value, "\"log\", \"ask\" or \"stop\"", err);
}

int health_read_treatments(const json_t *map, enum treatment treatments[SYMPTOM_COUNT],
                           struct error *err)
{
    if (read_type(map, VALUE_OBJECT, err) < 0 || value_check_keys(map, symptom_names, err) < 0)
        return -1;
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        const json_t *value = value_member(map, symptom_names[symptom]);
        if (value && read_treatment(value, &treatments[symptom], err) < 0)
            return fail_within(err, "%s", symptom_names[symptom]);
    }
    return 0;
}

struct observation health_begin(struct health *health, const struct tool *tool, struct digest call)
{
    bool after_pause = uv_hrtime() - health->last_activity_ns >= PAUSE_NS;
    return (struct observation){.tool = tool, .call = call, .after_pause = after_pause};
}

/* Whether the last calls are one round of `period` calls over and over, and `next` starts another.
 * A poller pauses in every round. One hiccup of the host does not make a program one. */
static bool repeats(const struct health *health, size_t period, const struct observation *next)
{
    const struct observation *recent = health->recent;
    size_t length = REPEATS * period, pauses = next->after_pause;
    if (health->count < length || !digest_equals(next->call, recent[period - 1].call))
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

static bool loops(const struct health *health, const struct observation *next)
{
    for (size_t period = 2; period <= PERIOD_MAX; period++) {
        if (repeats(health, period, next))
            return !repeats(health, 1, next);
    }
    return false;
}

static bool stays_empty(const struct health *health, const struct observation *next)
{
    size_t pauses = next->after_pause;
    for (size_t i = 0; i < REPEATS; i++) {
        const struct observation *past = &health->recent[i];
        if (i == health->count || past->tool != next->tool || !past->is_empty)
            return false;
        pauses += i + 1 < REPEATS && past->after_pause;
    }
    return pauses < REPEATS - 1;
}

static bool keeps_failing(const struct health *health, const struct observation *next)
{
    size_t seen = 0, failures = 0;
    for (size_t i = 0; i < health->count && seen < FAILING_WINDOW; i++) {
        bool is_same_tool = health->recent[i].tool == next->tool;
        seen += is_same_tool;
        failures += is_same_tool && health->recent[i].has_failed;
    }
    return failures >= FAILING_WINDOW / 2;
}

bool health_shows(const struct health *health, enum symptom symptom, const struct observation *next)
{
    switch (symptom) {
    case SYMPTOM_STUCK:
        return repeats(health, 1, next);
    case SYMPTOM_LOOP:
        return loops(health, next);
    case SYMPTOM_EMPTY:
        return stays_empty(health, next);
    default:
        return keeps_failing(health, next);
    }
}

/* A tool with effects often has nothing to say, so its null is not an empty reply. */
static bool is_empty(const struct tool *tool, struct span answer)
{
    struct error unused;
    scoped_json value = answer.length <= EMPTY_LENGTH_MAX ? value_parse(answer, &unused) : NULL;
    if (json_is_null(value))
        return tool->read_only;
    return value_type(value) >= VALUE_STRING &&
           !(json_string_length(value) + json_array_size(value) + json_object_size(value));
}

void health_end(struct health *health, struct observation observation, bool has_failed,
                struct span answer, uint64_t duration_ms)
{
    observation.result = digest_of(answer);
    observation.has_failed = has_failed;
    observation.is_empty = !has_failed && is_empty(observation.tool, answer);
    observation.after_pause |= duration_ms >= LONG_POLL_MS;
    memmove(health->recent + 1, health->recent, (HEALTH_HISTORY - 1) * sizeof observation);
    health->recent[0] = observation;
    health->count += health->count < HEALTH_HISTORY;
    health->last_activity_ns = uv_hrtime();
}

void health_forget(struct health *health)
{
    health->count = 0;
}
