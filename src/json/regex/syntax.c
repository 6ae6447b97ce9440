/* Translates ECMAScript's regular expressions, as the "u" flag reads them, into PCRE2's.
 *
 * What ECMAScript would refuse is taken only if it has one meaning wherever it is allowed, as
 * "(?i)" and "\A" have in Python and Go. What PCRE2 would match differently is refused. */
#include "json/lossless.h"
#include "json/regex/reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DEPTH_MAX 100
#define GROUPS_MAX 1000
#define UNBOUNDED UINT32_MAX

/* ECMAScript empties a group at each round of a repetition around it, refuses a round that matches
 * nothing, and reads a lookbehind backwards. PCRE2 does none of these. Only a backreference can
 * tell the difference, so each group records where one would. */
struct group {
    char *name; /* may be NULL */
    bool is_closed;
    bool may_be_skipped; /* by a match that gets this far */
    bool is_read_after_skip, may_be_stale, is_read, may_differ;
};

struct translation {
    struct pattern_reader reader;
    struct group *groups;
    size_t group_count;
    struct strings awaited_names; /* of references that came before their groups */
    uint32_t awaited_number;
    int depth, lookbehinds;
};

struct quantifier {
    uint32_t least, most;
};

static void translation_free(struct translation *translation)
{
    for (size_t i = 0; i < translation->group_count; i++)
        free(translation->groups[i].name);
    free(translation->groups);
    strings_free(&translation->awaited_names);
}

static void skip_comments(struct pattern_reader *reader)
{
    struct span comment;
    for (bool is_verbose = reader->flags & PATTERN_VERBOSE;;) {
        struct pattern_reader ahead = *reader;
        if (pattern_take(&ahead, "(?#") && span_split(&ahead.rest, ')', &comment))
            reader->rest = ahead.rest;
        else if (is_verbose && pattern_is_next(reader, " \t\n\r\f\v"))
            span_take(&reader->rest, 1);
        else if (!is_verbose || !pattern_is_next(reader, "#"))
            return;
        else if (!span_split(&reader->rest, '\n', &comment))
            span_take(&reader->rest, SIZE_MAX);
    }
}

/* Names and backreferences */

static char *take_name(struct pattern_reader *reader, const char *end)
{
    scoped_buffer name = {0};
    while (!name.length || !pattern_take(reader, end)) {
        int32_t character = pattern_take_character(reader);
        if (character < 0x80 && character != '_' && character != '$' &&
            !(name.length ? isalnum(character) : isalpha(character))) {
            error_set(reader->err, ERROR_CONFIG, 0, "a group's name is malformed");
            return NULL;
        }
        lossless_add_character(&name, (uint32_t)character);
    }
    return span_copy(buffer_span(&name));
}

static bool has_name(const struct group *group, const char *name)
{
    return group->name && strcmp(group->name, name) == 0;
}

/* A group that has not closed yet is always empty. */
static void add_reference(struct translation *translation, size_t number)
{
    if (number > translation->group_count || !translation->groups[number - 1].is_closed)
        return;
    struct group *group = &translation->groups[number - 1];
    group->is_read = true;
    group->is_read_after_skip |= group->may_be_skipped;
    buffer_add_format(translation->reader.out, "\\g{%zu}", number);
}

/* Alternatives may each have a group of one name, and then all but one of them are empty. */
static int refer_by_name(struct translation *translation, const char *end)
{
    char *name = take_name(&translation->reader, end);
    if (!name)
        return -1;
    strings_add(&translation->awaited_names, name);
    if (translation->awaited_names.count > GROUPS_MAX)
        return fail_config(translation->reader.err, 0, "it has over %d backreferences", GROUPS_MAX);
    for (size_t i = 0; i < translation->group_count; i++) {
        if (has_name(&translation->groups[i], name))
            add_reference(translation, i + 1);
    }
    return 0;
}

static bool is_reference_next(struct pattern_reader ahead)
{
    return pattern_take(&ahead, "(?P=") || pattern_take(&ahead, "\\k<") ||
           (pattern_take(&ahead, "\\") && pattern_is_next(&ahead, "123456789"));
}

static int translate_reference(struct translation *translation)
{
    struct pattern_reader *reader = &translation->reader;
    uint32_t number = 0;
    int status = 0;
    if (translation->lookbehinds)
        return fail_config(reader->err, 0, "Cloche cannot match a backreference in a lookbehind");
    buffer_add_text(reader->out, "(?:");
    if (pattern_take(reader, "(?P="))
        status = refer_by_name(translation, ")");
    else if (pattern_take(reader, "\\k<"))
        status = refer_by_name(translation, ">");
    else if (pattern_take(reader, "\\") && pattern_take_number(reader, 10, 1, SIZE_MAX, &number))
        add_reference(translation, number);
    translation->awaited_number = MAX(translation->awaited_number, number);
    buffer_add_byte(reader->out, ')');
    return status;
}

static int check_references(const struct translation *translation, struct error *err)
{
    if (translation->awaited_number > translation->group_count)
        return fail_config(err, 0, "there is no group %u", translation->awaited_number);
    for (size_t i = 0; i < translation->awaited_names.count; i++) {
        const char *name = translation->awaited_names.items[i];
        bool exists = false;
        for (size_t j = 0; j < translation->group_count; j++)
            exists |= has_name(&translation->groups[j], name);
        if (!exists)
            return fail_config(err, 0, "there is no group '%.100s'", name);
    }
    for (size_t i = 0; i < translation->group_count; i++) {
        const struct group *group = &translation->groups[i];
        if ((group->is_read && group->may_differ) ||
            (group->is_read_after_skip && group->may_be_stale))
            return fail_config(err, 0,
                               "Cloche cannot match a backreference to group %zu, which a round "
                               "of a repetition may leave out or leave empty",
                               i + 1);
    }
    return 0;
}

static void mark_skippable(struct translation *translation, size_t first_group)
{
    for (size_t i = first_group; i < translation->group_count; i++)
        translation->groups[i].may_be_skipped = true;
}

static void mark_repeated(struct translation *translation, size_t first_group,
                          struct quantifier times, bool may_be_empty)
{
    for (size_t i = first_group; i < translation->group_count; i++) {
        struct group *group = &translation->groups[i];
        group->may_be_stale |= times.most > 1 && group->may_be_skipped;
        group->may_differ |= (may_be_empty && times.most > times.least) ||
                             (times.most > 1 && translation->lookbehinds);
    }
    if (!times.least)
        mark_skippable(translation, first_group);
}

/* Groups */

static int translate_alternatives(struct translation *translation, bool *may_be_empty);

/* After the opening, up to and with the ")". */
static int translate_body(struct translation *translation, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    unsigned flags = reader->flags;
    if (++translation->depth > DEPTH_MAX)
        return fail_config(reader->err, 0, "its groups go over %d deep", DEPTH_MAX);
    if (translate_alternatives(translation, may_be_empty) < 0)
        return -1;
    if (!pattern_take(reader, ")"))
        return fail_config(reader->err, 0, "a ( is not closed");
    translation->depth--;
    reader->flags = flags;
    buffer_add_byte(reader->out, ')');
    return 0;
}

static int translate_capture(struct translation *translation, bool is_named, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    size_t index = translation->group_count;
    if (index == GROUPS_MAX)
        return fail_config(reader->err, 0, "it has over %d groups", GROUPS_MAX);
    char *name = is_named ? take_name(reader, ">") : NULL;
    if (is_named && !name)
        return -1;
    translation->groups =
        memory_resize(translation->groups, ++translation->group_count, sizeof(struct group));
    translation->groups[index] = (struct group){.name = name};
    buffer_add_byte(reader->out, '(');
    int status = translate_body(translation, may_be_empty);
    translation->groups[index].is_closed = true;
    return status;
}

/* Python's "a" and "u", and Go's "U", are taken and change nothing here. */
static void take_flags(struct pattern_reader *reader)
{
    static const char letters[] = "imsx"; /* in the order of enum pattern_flag */
    for (bool turns_on = true; pattern_is_next(reader, turns_on ? "imsxauU-" : "imsxU");) {
        char letter = span_take(&reader->rest, 1).data[0];
        unsigned flag = strchr(letters, letter) ? 1U << (strchr(letters, letter) - letters) : 0;
        turns_on &= letter != '-';
        reader->flags = turns_on ? reader->flags | flag : reader->flags & ~flag;
    }
}

static void add_flags(const struct pattern_reader *reader, char end)
{
    buffer_add_format(reader->out, "(?%si%c", reader->flags & PATTERN_CASELESS ? "" : "-", end);
}

/* As in "(?i)", which holds to the end of the group that it is in. */
static bool translate_setting(struct pattern_reader *reader)
{
    struct pattern_reader ahead = *reader;
    if (!pattern_take(&ahead, "(?") || pattern_is_next(&ahead, ")"))
        return false;
    take_flags(&ahead);
    if (!pattern_take(&ahead, ")"))
        return false;
    *reader = ahead;
    add_flags(reader, ')');
    return true;
}

static int translate_group(struct translation *translation, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    bool is_named = pattern_take(reader, "?<") || pattern_take(reader, "?P<");
    if (is_named || !pattern_take(reader, "?"))
        return translate_capture(translation, is_named, may_be_empty);
    if (pattern_take(reader, ">")) {
        buffer_add_text(reader->out, "(?>");
        return translate_body(translation, may_be_empty);
    }
    unsigned flags = reader->flags;
    take_flags(reader);
    if (!pattern_take(reader, ":"))
        return fail_config(reader->err, 0, "(? starts no kind of group that ECMAScript has");
    add_flags(reader, ':');
    int status = translate_body(translation, may_be_empty);
    reader->flags = flags;
    return status;
}

/* Assertions */

static bool translate_anchor(struct pattern_reader *reader)
{
    static const struct {
        const char *given, *plain, *multiline;
    } anchors[] = {
        {"^", "\\A", "(?<!" PATTERN_WITHIN_LINE ")"},
        {"$", "\\z", "(?!" PATTERN_WITHIN_LINE ")"},
        {"\\b", "\\b", "\\b"},
        {"\\B", "\\B", "\\B"},
        {"\\A", "\\A", "\\A"},
        {"\\z", "\\z", "\\z"},
        {"\\Z", "\\z", "\\z"},
    };
    bool is_multiline = reader->flags & PATTERN_MULTILINE;
    for (size_t i = 0; i < COUNT(anchors); i++) {
        if (pattern_take(reader, anchors[i].given)) {
            buffer_add_text(reader->out, is_multiline ? anchors[i].multiline : anchors[i].plain);
            return true;
        }
    }
    return false;
}

static const char *take_lookaround(struct pattern_reader *reader)
{
    static const char *const openings[] = {"(?=", "(?!", "(?<=", "(?<!"};
    for (size_t i = 0; i < COUNT(openings); i++) {
        if (pattern_take(reader, openings[i]))
            return openings[i];
    }
    return NULL;
}

static int translate_lookaround(struct translation *translation, const char *opening)
{
    bool unused, looks_behind = strchr(opening, '<');
    buffer_add_text(translation->reader.out, opening);
    translation->lookbehinds += looks_behind;
    int status = translate_body(translation, &unused);
    translation->lookbehinds -= looks_behind;
    return status;
}

/* Terms */

static bool take_quantifier(struct pattern_reader *reader, struct quantifier *times)
{
    if (pattern_is_next(reader, "*+?")) {
        char sign = span_take(&reader->rest, 1).data[0];
        *times = (struct quantifier){sign == '+', sign == '?' ? 1 : UNBOUNDED};
        return true;
    }
    struct pattern_reader ahead = *reader;
    if (!pattern_take(&ahead, "{") || !pattern_take_number(&ahead, 10, 1, SIZE_MAX, &times->least))
        return false;
    times->most = times->least;
    if (pattern_take(&ahead, ",") && !pattern_take_number(&ahead, 10, 1, SIZE_MAX, &times->most))
        times->most = UNBOUNDED;
    if (!pattern_take(&ahead, "}"))
        return false;
    reader->rest = ahead.rest;
    return true;
}

/* PCRE2 misjudges how a match can start after some groups with "{0}". Empty groups keep the numbers
 * of the rest, and a backreference takes them as it takes unset ones. */
static void remove_atom(struct pattern_reader *reader, size_t start, size_t group_count)
{
    reader->out->length = start;
    buffer_add_text(reader->out, "(?:)");
    while (group_count--)
        buffer_add_text(reader->out, "()");
}

static void add_quantifier(struct pattern_reader *reader, struct quantifier times)
{
    buffer_add_format(reader->out, "{%u,", times.least);
    if (times.most != UNBOUNDED)
        buffer_add_format(reader->out, "%u", times.most);
    buffer_add_byte(reader->out, '}');
    if (pattern_is_next(reader, "?+"))
        buffer_add(reader->out, span_take(&reader->rest, 1));
}

/* "{,3}" is a quantifier in Python, and text in Go. Any other stray brace is text in both. */
static int check_not_quantifier(struct pattern_reader ahead)
{
    struct quantifier times;
    if (take_quantifier(&ahead, &times))
        return fail_config(ahead.err, 0, "a quantifier has nothing to repeat");
    if (pattern_take(&ahead, "{,") && pattern_take_number(&ahead, 10, 0, SIZE_MAX, &times.most) &&
        pattern_take(&ahead, "}"))
        return fail_config(ahead.err, 0, "a quantifier needs its lower bound, as in {0,3}");
    return 0;
}

static int translate_atom(struct translation *translation, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    *may_be_empty = is_reference_next(*reader);
    if (*may_be_empty)
        return translate_reference(translation);
    if (pattern_take(reader, "("))
        return translate_group(translation, may_be_empty);
    return check_not_quantifier(*reader) < 0 ? -1 : pattern_translate_character(reader);
}

static int translate_term(struct translation *translation, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    size_t first_group = translation->group_count, start = reader->out->length;
    const char *lookaround = take_lookaround(reader);
    struct quantifier times;
    *may_be_empty = true;
    if (lookaround)
        return translate_lookaround(translation, lookaround);
    if (translate_anchor(reader) || translate_setting(reader))
        return 0;
    if (translate_atom(translation, may_be_empty) < 0)
        return -1;
    skip_comments(reader);
    if (!take_quantifier(reader, &times))
        return 0;
    if (!times.most)
        remove_atom(reader, start, translation->group_count - first_group);
    add_quantifier(reader, times);
    mark_repeated(translation, first_group, times, *may_be_empty);
    *may_be_empty |= !times.least;
    return 0;
}

/* A search finds the same without a ".*" at its start, and does not take quadratic time. */
static void skip_leading_dots(struct pattern_reader *reader)
{
    struct pattern_reader ahead = *reader;
    if (pattern_take(&ahead, ".*?") ||
        (pattern_take(&ahead, ".*") && !pattern_is_next(&ahead, "+")))
        reader->rest = ahead.rest;
}

static int translate_terms(struct translation *translation, bool *may_be_empty)
{
    struct pattern_reader *reader = &translation->reader;
    translate_setting(reader);
    if (!translation->depth)
        skip_leading_dots(reader);
    *may_be_empty = true;
    while (skip_comments(reader), reader->rest.length && !pattern_is_next(reader, "|)")) {
        bool term_may_be_empty;
        if (translate_term(translation, &term_may_be_empty) < 0)
            return -1;
        *may_be_empty &= term_may_be_empty;
    }
    return 0;
}

static int translate_alternatives(struct translation *translation, bool *may_be_empty)
{
    size_t first_group = translation->group_count;
    if (translate_terms(translation, may_be_empty) < 0)
        return -1;
    while (pattern_take(&translation->reader, "|")) {
        bool other_may_be_empty;
        mark_skippable(translation, first_group);
        first_group = translation->group_count;
        buffer_add_byte(translation->reader.out, '|');
        if (translate_terms(translation, &other_may_be_empty) < 0)
            return -1;
        mark_skippable(translation, first_group);
        *may_be_empty |= other_may_be_empty;
    }
    return 0;
}

int pattern_translate(const char *pattern, struct buffer *out, struct error *err)
{
    scoped(translation_free) struct translation translation = {
        .reader = {.rest = span_of(pattern), .out = out, .err = err},
    };
    bool unused;
    if (translate_alternatives(&translation, &unused) < 0)
        return -1;
    if (translation.reader.rest.length)
        return fail_config(err, 0, "a ) closes no group");
    return check_references(&translation, err);
}
