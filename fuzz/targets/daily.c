/* The file of a day's budget. The clock is a stand-in. */
#include "harness.h"

#include "base/fd.h"
#include "base/timestamp.h"
#include "gate/budget/daily.h"

#include <fcntl.h>

#define TODAY "2030-06-15"
#define MOST 10

struct timestamp __wrap_timestamp_now(void)
{
    return (struct timestamp){TODAY "T12:00:00.000Z"};
}

/* Returns the calls that are counted afterwards, or -1. */
static int64_t spend(const char *path)
{
    struct limit limit = {METRIC_CALLS, .is_daily = true, .most = MOST};
    struct limits limits = {&limit, 1};
    struct daily_change change = {path, {{[METRIC_CALLS] = 1}, "tool"}, .limits = &limits};
    struct error err;
    bool has_spent = daily_apply(&change, &(struct lock_wait){0}, &err) == 0 && !change.exceeded;
    int64_t calls = change.counters.amounts[METRIC_CALLS];
    budget_counters_free(&change.counters);
    return has_spent ? calls : -1;
}

void fuzz(struct span input)
{
    scoped_string path = scratch_file("state", input);
    scoped_json state = parsed(input);
    scoped_buffer after = {0};
    int64_t calls = spend(path);
    require(file_read(AT_FDCWD, path, &after, MIB) == 0);
    require((calls < 0) == same(buffer_span(&after), input));
    if (calls < 0)
        return;
    require(calls >= 1 && calls <= MOST && (state || !input.length));
    const json_t *before = json_object_get(json_object_get(state, "used"), "calls");
    if (value_is(json_object_get(state, "day"), TODAY))
        require(json_is_integer(before) && calls == json_integer_value(before) + 1);
    int64_t next = spend(path);
    require(next < 0 || next == calls + 1);
}
