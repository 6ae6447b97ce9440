#include "service/packages/requirements.h"

#include "gate/policy.h"
#include "json/regex/pattern.h"

#include <ctype.h>
#include <string.h>

#define NAMES_MAX 100
#define REQUIREMENT_BYTES 200
#define NAME "[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
#define VERSION " *(?:[<>]=?|[=!~]=) *[0-9][A-Za-z0-9.*+!]*"
#define REQUIREMENT \
    "\\A" NAME "(?:\\[" NAME "(?:, *" NAME ")*\\])?(?:" VERSION "(?: *," VERSION ")*)?\\z"
/* pip would take these for files. */
#define ARCHIVE "(?i)\\.(?:whl|zip|tar|t?gz|bz2|tbz|t?xz|t?lz|lzma)(?:\\z|[^A-Za-z0-9._-])"

static bool is_plain(const char *requirement)
{
    scoped(patterns_free) struct patterns patterns = {0};
    for (const char *byte = requirement; *byte; byte++) {
        if (!isprint((unsigned char)*byte))
            return false;
    }
    return strlen(requirement) <= REQUIREMENT_BYTES &&
           pattern_search(&patterns, REQUIREMENT, requirement) == PATTERN_FOUND &&
           pattern_search(&patterns, ARCHIVE, requirement) == PATTERN_ABSENT;
}

static char *normalise(struct span name)
{
    scoped_buffer normal = {0};
    for (size_t i = 0; i < name.length; i++) {
        if (!strchr("-_.", name.data[i]))
            buffer_add_byte(&normal, (char)tolower((unsigned char)name.data[i]));
        else if (!i || !strchr("-_.", name.data[i - 1]))
            buffer_add_byte(&normal, '-');
    }
    return span_copy(buffer_span(&normal));
}

static int check_allowed(const char *requirement, const struct strings *allowed, struct error *err)
{
    scoped_string name = normalise((struct span){requirement, strcspn(requirement, "[ <>=!~")});
    for (size_t i = 0; i < allowed->count; i++) {
        scoped_string glob = normalise(span_of(allowed->items[i]));
        if (glob_matches(glob, name))
            return 0;
    }
    error_set(err, ERROR_CONFIG, 0, "%s may not be installed: allow_packages %s", name,
              allowed->count ? "has only" : "is not set, which only the user can change");
    for (size_t i = 0; i < allowed->count; i++)
        error_append(err, "%s %s", i ? "," : "", allowed->items[i]);
    return -1;
}

int requirements_check(const struct strings *names, const struct strings *allowed,
                       struct error *err)
{
    if (!names->count || names->count > NAMES_MAX)
        return fail_config(err, 0, "name from 1 to %d packages", NAMES_MAX);
    for (size_t i = 0; i < names->count; i++) {
        if (!is_plain(names->items[i]))
            return fail_config(err, 0,
                               "'%.100s' is not a package's name, with at most a version, as in "
                               "'rich>=13'; URLs, paths and options cannot be installed",
                               names->items[i]);
        if (allowed && check_allowed(names->items[i], allowed, err) < 0)
            return -1;
    }
    return 0;
}
