#include "json/pattern.h"

#include "base/text.h"
#include "json/shield.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

/* Steps and characters passed over, for all the searches of one check. PCRE2's own match limit
 * starts afresh at each place in the subject, so alone it would allow quadratic time. */
#define WORK_MAX 200000000L
#define STEP_WORK 16
#define HEAP_MAX_KIB (32 * 1024)
/* As in ECMAScript: \u escapes, "$" at the very end only, and "[^]" for any character. */
#define DIALECT (PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY | PCRE2_ALLOW_EMPTY_CLASS)

struct pattern {
    struct pattern *next;
    const char *text;
    pcre2_code *code; /* NULL if it does not compile */
};

struct progress {
    long *work;
    long position;
};

static void to_utf8(const char *content, struct buffer *out)
{
    for (struct span rest = span_of(content); rest.length;) {
        uint32_t character = shield_next_character(&rest);
        text_add_character(out, character >> 11 == 0xD800 >> 11 ? TEXT_REPLACEMENT : character);
    }
}

static const pcre2_code *compiled(struct patterns *patterns, const char *text)
{
    struct pattern *pattern = patterns->first;
    while (pattern && pattern->text != text)
        pattern = pattern->next;
    if (pattern)
        return pattern->code;
    scoped_buffer source = {0};
    to_utf8(text, &source);
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)buffer_data(&source), source.length,
                                     DIALECT | PCRE2_AUTO_CALLOUT, &problem, &offset, NULL);
    pattern = memory_new(sizeof *pattern);
    *pattern = (struct pattern){patterns->first, text, code};
    patterns->first = pattern;
    return code;
}

static int count_work(pcre2_callout_block *step, void *context)
{
    struct progress *progress = context;
    *progress->work += STEP_WORK + labs((long)step->current_position - progress->position);
    progress->position = (long)step->current_position;
    return *progress->work > WORK_MAX ? PCRE2_ERROR_MATCHLIMIT : 0;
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
    int found =
        pcre2_match(code, (PCRE2_SPTR)buffer_data(&text), text.length, 0, 0, match, context);
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    if (found == PCRE2_ERROR_NOMATCH)
        return PATTERN_ABSENT;
    return found >= 0 ? PATTERN_FOUND : PATTERN_TOO_COSTLY;
}

void patterns_free(struct patterns *patterns)
{
    for (struct pattern *next; patterns->first; patterns->first = next) {
        next = patterns->first->next;
        pcre2_code_free(patterns->first->code);
        free(patterns->first);
    }
}
