/* A line that is a pattern, and then a subject. */
#include "harness.h"

#include "json/regex/pattern.h"

static enum pattern_result search(const json_t *pattern, const json_t *subject)
{
    /* Most of the work limit is spent already, so that a costly search is soon over. */
    scoped(patterns_free) struct patterns patterns = {.work = PATTERN_WORK_MAX - 100000};
    return pattern_search(&patterns, value_text(pattern), value_text(subject));
}

void fuzz(struct span input)
{
    struct error err = {0};
    scoped_json pattern = value_from_name(take_line(&input));
    scoped_json subject = value_from_name(input);
    bool is_valid = pattern_check(value_text(pattern), &err) == 0;
    enum pattern_result result = search(pattern, subject);
    require(is_valid == (result != PATTERN_INVALID));
    require(is_valid || err.message[0]);
    if (result != PATTERN_FOUND)
        return;
    scoped_json wider = json_pack("s+", "[]|", value_text(pattern));
    require(search(wider, subject) != PATTERN_ABSENT);
}
