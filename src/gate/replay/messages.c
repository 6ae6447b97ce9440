/* What a reviewer and a program are told of a call that may repeat an effect. */
#include "gate/call.h"

#include "base/text.h"
#include "gate/approval/edit.h"

/* A model is shown only the two ends of a long traceback. */
#define EFFECTS_QUOTED 3
#define QUOTED_BYTES 1200

static void add_quote(struct buffer *out, const struct effect *effect, size_t most)
{
    struct span sent = buffer_span(&effect->sent), start = span_take(&sent, most);
    scoped_json tool = json_string(effect->tool);
    value_add_text(tool, out);
    buffer_add_byte(out, ' ');
    buffer_add(out, (struct span){start.data, text_whole_length(start)});
    buffer_add_text(out, sent.length || !start.length ? "..." : "");
    scoped_json edit = value_try_parse(buffer_span(&effect->edit));
    buffer_add_text(out, edit ? ", of which a reviewer changed " : "");
    edit_add_text(edit, out);
}

/* The one that is most like the call comes first. */
static size_t find_suspects(const struct call *call, struct effect *found[EFFECTS_QUOTED + 1])
{
    size_t count =
        matcher_find_unmatched(&call->gate->matcher, call->tool->name, found, EFFECTS_QUOTED + 1);
    struct effect *carried = call->match.effect;
    for (size_t i = 0; i < count && (!i || carried != call->match.effect); i++) {
        struct effect *displaced = found[i];
        found[i] = carried;
        carried = displaced;
    }
    return count;
}

static char *explain_suspicion(const struct call *call)
{
    struct effect *found[EFFECTS_QUOTED + 1];
    size_t count = find_suspects(call, found);
    scoped_buffer quotes = {0};
    for (size_t i = 0; i < count && found[i]->tool[0]; i++) {
        buffer_add_text(&quotes, i ? "; " : " (");
        if (i == EFFECTS_QUOTED || quotes.length >= QUOTED_BYTES) {
            buffer_add_text(&quotes, "and more");
            break;
        }
        add_quote(&quotes, found[i], QUOTED_BYTES - quotes.length);
    }
    return string_format("it may repeat an effect that an earlier attempt made with other "
                         "arguments%s%s",
                         buffer_data(&quotes), quotes.length ? ")" : "");
}

static char *explain_repeat(const struct effect *effect)
{
    if (effect->flags & EFFECT_ELSEWHERE)
        return span_copy(buffer_span(&effect->answer));
    if (effect->flags & EFFECT_CLOSED)
        return string_copy("this very call was already done, for an earlier question");
    return string_copy(effect->has_raised
                           ? "this very call is already done, though it gave no result"
                           : "this very call was already done, before another call failed");
}

char *replay_explain(struct call *call)
{
    const struct effect *effect = call->match.effect;
    scoped_buffer quote = {0};
    switch (call->match.kind) {
    case MATCH_NONE:
        return NULL;
    case MATCH_SAME:
        return string_copy("this very call was made before, and whether it took effect is unknown");
    case MATCH_KEY_ONLY:
        add_quote(&quote, effect, QUOTED_BYTES);
        return string_format("a call with the same key and other arguments %s (%s)",
                             effect->state == EFFECT_UNKNOWN ? "may have taken effect"
                                                             : "is already done",
                             buffer_data(&quote));
    case MATCH_REPEAT:
        return explain_repeat(effect);
    case MATCH_ALIKE:
        add_quote(&quote, effect, QUOTED_BYTES);
        return string_format("it may repeat a call whose outcome is unknown (%s)",
                             buffer_data(&quote));
    default:
        return explain_suspicion(call);
    }
}

static bool suspects_an_unknown(const struct call *call)
{
    struct effect *found[EFFECTS_QUOTED + 1];
    for (size_t i = find_suspects(call, found); i--;) {
        if (found[i]->state == EFFECT_UNKNOWN && !call->tool->idempotent)
            return true;
    }
    return false;
}

const char *replay_advice(const struct call *call)
{
    if (call->match.kind == MATCH_SUSPECTED && suspects_an_unknown(call))
        return ". Make those earlier calls first, with exactly those arguments and in place of any "
               "call that means the same. One that is done returns its result. One whose outcome "
               "is unknown may raise ToolDenied: catch that. New calls can follow them";
    if (call->match.kind == MATCH_SUSPECTED)
        return ". Make those earlier calls first, with exactly those arguments and in place of any "
               "call that means the same: they will return their results, and will not take "
               "effect again. New calls can follow them";
    if (call->match.kind == MATCH_KEY_ONLY && call->match.effect->state != EFFECT_UNKNOWN)
        return ". With exactly those arguments the call returns its result, and does not take "
               "effect again";
    if (call->match.kind == MATCH_ALIKE && call->tool->idempotent)
        return ". With exactly those arguments it is safe to try again";
    return "";
}
