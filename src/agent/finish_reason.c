#include "agent/finish_reason.h"

#include <ctype.h>
#include <string.h>

/* In every provider's spelling, less case and punctuation. A reply that ends with a call to a tool
 * has all of its text. */
static const char *const complete[] = {
    "stop",         "reasonstop", "stopsequence", "stopcriteriamet", "end",       "endturn",
    "endofturn",    "endoftext",  "eos",          "eostoken",        "complete",  "completed",
    "finish",       "finished",   "normal",       "toolcall",        "toolcalls", "tooluse",
    "functioncall",
};

/* An enum may have been spelled with its type, as in "FinishReason.STOP". */
static void add_normal(const char *reason, struct buffer *out)
{
    const char *dot = strrchr(reason, '.');
    for (const char *byte = dot ? dot + 1 : reason; *byte; byte++) {
        if (!strchr("_- ", *byte))
            buffer_add_byte(out, (char)tolower((unsigned char)*byte));
    }
}

/* LangChain joins the chunks of a stream, so a reason that two of them carry comes as "stopstop".
 */
static bool repeats(struct span text, const char *word)
{
    while (span_equals(span_take(&text, strlen(word)), word)) {
        if (!text.length)
            return true;
    }
    return false;
}

static bool means_complete(const json_t *reason)
{
    scoped_buffer normal = {0};
    add_normal(value_text(reason), &normal);
    for (size_t i = 0; i < COUNT(complete); i++) {
        if (repeats(buffer_span(&normal), complete[i]))
            return true;
    }
    return false;
}

/* A model that never gives reasons has no such field. One that has the field leaves it null only
 * for a reply that is still under way, or that broke off. */
bool finish_reason_is_complete(const json_t *answer, struct error *why)
{
    const json_t *reason = json_object_get(answer, "finish_reason");
    bool is_cut_off = json_is_true(json_object_get(answer, "cut_off"));
    if (!is_cut_off && (!reason || means_complete(reason)))
        return true;
    scoped_string shown = reason ? value_preview(reason) : NULL;
    error_set(why, ERROR_SANDBOX, 0, "The model's reply was cut off%s%s%s, and was not run.",
              shown ? " (its finish reason is " : "", shown ?: "", shown ? ")" : "");
    return false;
}
