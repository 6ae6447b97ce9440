/* The steps that keep an effect from happening twice. */
#include "gate/call.h"

#include "base/text.h"
#include "gate/edit.h"

#include <sys/param.h>

/* A suspected call waits for the earlier effects to arrive beside it: until no call has been at
 * work for QUIET_MS, and no longer than BUSY_MS after one last arrived. Once that has been in vain,
 * the next ones wait only a moment for the first, or a long list would outlast the run. */
#define QUIET_MS 500
#define BUSY_MS 5000
#define MOMENT_MS 25
/* A model is shown only the two ends of a long traceback. */
#define EFFECTS_QUOTED 3
#define QUOTED_BYTES 1200

static void on_hold_over(void *owner)
{
    struct call *call = owner;
    call->is_held = false;
    call->step--;
    call_proceed(call);
}

/* The step is taken again after `delay_ms`, or when another call has moved on. */
static bool hold(struct call *call, uint64_t delay_ms)
{
    call->hold = call->hold ?: timer_new(call->gate->loop, call);
    call->is_held = true;
    timer_set(call->hold, delay_ms, on_hold_over);
    return false;
}

static void wake_held(struct gate *gate)
{
    struct call *call;
    TAILQ_FOREACH(call, &gate->calls, siblings)
    {
        if (call->is_held)
            timer_set(call->hold, 0, on_hold_over);
    }
}

void replay_let_go(struct call *call)
{
    struct gate *gate = call->gate;
    if (call->effect) {
        call->effect->is_busy = false;
        matcher_note_outcome(&gate->matcher, call->effect);
    }
    call->effect = NULL;
    call->holds_key = false;
    gate->holding.active_ms = uv_now(gate->loop);
    wake_held(gate);
}

static void note_reached(struct gate *gate, struct effect *effect)
{
    if (effect->flags & EFFECT_REACHED)
        return;
    effect->flags |= EFFECT_REACHED;
    gate->holding.matched_ms = uv_now(gate->loop);
    wake_held(gate);
}

/* The call is listed with what was done, and the program is told if that is not what it sent. */
static void show_earlier_edit(struct call *call, const struct effect *effect)
{
    struct error unused;
    if (call->edit || !effect->edit.length || digest_equals(call->digest, effect->final))
        return;
    scoped_json edit = value_parse(buffer_span(&effect->edit), &unused);
    scoped_json shown = value_parse(spelling_shown(&call->args), &unused);
    if (!json_is_object(edit) || !json_is_object(shown))
        return;
    scoped_json edited = edit_apply(shown, edit);
    if (canonical_equal(shown, edited))
        return;
    scoped_buffer text = {0};
    value_dump(edited, &text);
    ledger_set_args(&call->gate->findings.ledger, call->entry, buffer_span(&text));
    call->edit = json_incref(edit);
}

static bool replay(struct call *call, struct effect *effect)
{
    note_reached(call->gate, effect);
    show_earlier_edit(call, effect);
    effect->has_raised = effect->state != EFFECT_DONE;
    matcher_note_outcome(&call->gate->matcher, effect);
    return call_end(call, CALL_REPLAYED,
                    (struct reply){effect->has_raised ? "ToolError" : NULL,
                                   .body = buffer_span(&effect->answer)});
}

static bool is_done(struct match match)
{
    return match.kind == MATCH_SAME && match.effect->state != EFFECT_UNKNOWN;
}

bool replay_if_done(struct call *call)
{
    struct match match = matcher_find(&call->gate->matcher, &call->fingerprints);
    return is_done(match) && !replay(call, match.effect);
}

static bool is_key_held_by_another(const struct call *call)
{
    const struct call *other;
    TAILQ_FOREACH(other, &call->gate->calls, siblings)
    {
        if (other->holds_key && digest_equals(other->subject, call->subject))
            return true;
    }
    return false;
}

bool replay_match(struct call *call)
{
    struct gate *gate = call->gate;
    const struct tool *tool = call->tool;
    if (tool->read_only || (call->effect && !tool->key))
        return true;
    if (call->holds_key)
        replay_let_go(call);
    struct match match = call->match = matcher_find(&gate->matcher, &call->fingerprints);
    if ((tool->key && is_key_held_by_another(call)) || (match.effect && match.effect->is_busy)) {
        budget_release(gate->budget, &call->charge); /* the other call may be waiting for it */
        return hold(call, BUSY_MS);
    }
    if (is_done(match))
        return replay(call, match.effect);
    call->holds_key = tool->key != NULL;
    if (match.effect)
        note_reached(gate, match.effect);
    if (match.effect && match.effect->state == EFFECT_UNKNOWN) {
        call->effect = match.effect;
        call->effect->is_busy = true;
    }
    return true;
}

static bool is_another_at_work(const struct call *call)
{
    const struct call *other;
    TAILQ_FOREACH(other, &call->gate->calls, siblings)
    {
        if (other != call && (other->invocation.is_active || other->reading))
            return true;
    }
    return false;
}

static uint64_t hold_until_ms(const struct call *call)
{
    const struct gate *gate = call->gate;
    uint64_t since_ms = MAX(call->held_since_ms, gate->holding.matched_ms);
    if (gate->holding.was_in_vain && since_ms == call->held_since_ms)
        return since_ms + MOMENT_MS;
    uint64_t active_ms = is_another_at_work(call) ? uv_now(gate->loop) : gate->holding.active_ms;
    return MIN(since_ms + BUSY_MS, MAX(since_ms, active_ms) + QUIET_MS);
}

bool replay_weigh_doubt(struct call *call)
{
    struct gate *gate = call->gate;
    struct effect *suspect;
    if (call->has_placeholder)
        return call_turn_down(call, CALL_INVALID,
                              "bad arguments for %s: \"" REDACTED "\" stands for a secret that is "
                              "not shown, so give the real value",
                              call->tool->name);
    if (call->tool->read_only || call->match.kind || call->is_approved ||
        !matcher_find_unmatched(&gate->matcher, call->tool->name, &suspect, 1))
        return true;
    uint64_t now_ms = uv_now(gate->loop);
    call->held_since_ms = call->held_since_ms ?: now_ms;
    uint64_t until_ms = hold_until_ms(call);
    if (now_ms < until_ms)
        return hold(call, until_ms - now_ms);
    gate->holding.was_in_vain = true;
    call->match = (struct match){MATCH_SUSPECTED, suspect};
    return true;
}

static void add_quote(struct buffer *out, const struct effect *effect, size_t most)
{
    struct span sent = buffer_span(&effect->sent), start = span_take(&sent, most);
    scoped_json tool = json_string(effect->tool);
    value_add_text(tool, out);
    buffer_add_byte(out, ' ');
    buffer_add(out, (struct span){start.data, text_whole_length(start)});
    buffer_add_text(out, sent.length || !start.length ? "..." : "");
    struct error unused;
    scoped_json edit = value_parse(buffer_span(&effect->edit), &unused);
    buffer_add_text(out, edit ? ", of which a reviewer changed " : "");
    edit_add_text(edit, out);
}

static char *explain_suspicion(struct call *call)
{
    struct effect *found[EFFECTS_QUOTED + 1];
    size_t count =
        matcher_find_unmatched(&call->gate->matcher, call->tool->name, found, COUNT(found));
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
        return string_copy(effect->flags & EFFECT_CLOSED
                               ? "this very call was already done, for an earlier question"
                               : "this very call is already done, though it gave no result");
    default:
        return explain_suspicion(call);
    }
}

const char *replay_advice(const struct call *call)
{
    if (call->match.kind == MATCH_SUSPECTED)
        return ". Make those earlier calls first, with exactly those arguments and in place of any "
               "call that means the same: they will return their results, and will not take "
               "effect again. New calls can follow them";
    if (call->match.kind == MATCH_KEY_ONLY && call->match.effect->state != EFFECT_UNKNOWN)
        return ". With exactly those arguments the call returns its result, and does not take "
               "effect again";
    return "";
}
