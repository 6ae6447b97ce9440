#include "json/regex/pattern.h"

#include "base/text.h"
#include "json/lossless.h"
#include "json/regex/reader.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#define STEP_WORK 16
#define HEAP_MAX_KIB (32 * 1024)
#define OPTIONS (PCRE2_UTF | PCRE2_MATCH_UNSET_BACKREF | PCRE2_AUTO_CALLOUT)

struct pattern {
    pcre2_code *code; /* NULL if it does not compile */
};

struct progress {
    long *work;
    long position;
};

/* A lone surrogate is a character like any other, so this is not always valid UTF-8. PCRE2 provides
 * for that, if it is told to allow them in the pattern and not to check the subject. */
static void to_utf8(const char *content, struct buffer *out)
{
    for (struct span rest = span_of(content); rest.length;)
        text_add_character(out, lossless_next_character(&rest));
}

static pcre2_code *compile(const char *pattern, struct error *err)
{
    scoped_buffer source = {0};
    if (pattern_translate(pattern, &source, err) < 0)
        return NULL;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        abort();
    pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)buffer_data(&source), source.length, OPTIONS,
                                     &problem, &offset, context);
    pcre2_compile_context_free(context);
    if (!code && problem == PCRE2_ERROR_HEAP_FAILED) /* the pattern would go unchecked */
        abort();
    if (!code) {
        *err = (struct error){.kind = ERROR_CONFIG};
        pcre2_get_error_message(problem, (PCRE2_UCHAR *)err->message, sizeof err->message);
    }
    return code;
}

int pattern_check(const char *pattern, struct error *err)
{
    pcre2_code *code = compile(pattern, err);
    if (!code)
        return fail_within(err, "'%.100s' is not a regular expression that Cloche can use",
                           pattern);
    pcre2_code_free(code);
    return 0;
}

static const pcre2_code *compiled(struct patterns *patterns, const char *text)
{
    struct pattern *pattern = map_get(&patterns->compiled, map_key(text));
    if (!pattern) {
        struct error unused;
        pattern = memory_new(sizeof *pattern);
        pattern->code = compile(text, &unused);
        map_set(&patterns->compiled, map_key(text), pattern);
    }
    return pattern->code;
}

static int count_work(pcre2_callout_block *step, void *context)
{
    struct progress *progress = context;
    *progress->work += STEP_WORK + labs((long)step->current_position - progress->position);
    progress->position = (long)step->current_position;
    return *progress->work > PATTERN_WORK_MAX ? PCRE2_ERROR_MATCHLIMIT : 0;
}

enum pattern_result pattern_search(struct patterns *patterns, const char *pattern,
                                   const char *subject)
{
    const pcre2_code *code = compiled(patterns, pattern);
    if (!code)
        return PATTERN_INVALID;
    scoped_buffer text = {0};
    to_utf8(subject, &text);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!context || !match)
        abort();
    struct progress progress = {.work = &patterns->work};
    pcre2_set_callout(context, count_work, &progress);
    pcre2_set_heap_limit(context, HEAP_MAX_KIB);
    int found = pcre2_match(code, (PCRE2_SPTR)buffer_data(&text), text.length, 0,
                            PCRE2_NO_UTF_CHECK, match, context);
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    if (found == PCRE2_ERROR_NOMATCH)
        return PATTERN_ABSENT;
    return found >= 0 ? PATTERN_FOUND : PATTERN_TOO_COSTLY;
}

static void pattern_free(void *pattern)
{
    pcre2_code_free(((struct pattern *)pattern)->code);
    free(pattern);
}

void patterns_free(struct patterns *patterns)
{
    map_clear(&patterns->compiled, pattern_free);
}
