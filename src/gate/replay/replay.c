/* The steps that keep an effect from happening twice. */
#include "gate/call.h"

#include "gate/approval/edit.h"

#include <sys/param.h>

/* A call that may repeat an earlier effect waits, in case the program also sends the exact calls of
 * those effects. It waits until no call has been active for QUIET_MS, and at most BUSY_MS after the
 * last match. Once such a wait has run out, later calls wait only SHORT_WAIT_MS for a first match,
 * or a long list of them would outlast the run. */
#define QUIET_MS 500
#define BUSY_MS 5000
#define SHORT_WAIT_MS 25

static void on_wait_over(void *owner)
{
    struct call *call = owner;
    call->is_waiting = false;
    call->step--;
    call_proceed(call);
}

/* The step is taken again after `delay_ms`, or when another call has moved on. */
static bool wait_and_retry(struct call *call, uint64_t delay_ms)
{
    call->wait_timer = call->wait_timer ?: timer_new(call->gate->loop, call);
    call->is_waiting = true;
    timer_set(call->wait_timer, delay_ms, on_wait_over);
    return false;
}

static void wake_waiting(struct gate *gate)
{
    struct call *call;
    TAILQ_FOREACH (call, &gate->calls, link) {
        if (call->is_waiting)
            timer_defer(call->wait_timer, on_wait_over);
    }
}

void replay_release(struct call *call)
{
    struct gate *gate = call->gate;
    if (call->effect) {
        call->effect->is_busy = false;
        matcher_note_outcome(&gate->matcher, call->effect);
    }
    call->effect = NULL;
    call->holds_key = false;
    gate->waits.active_ms = uv_now(gate->loop);
    wake_waiting(gate);
}

static void note_reached(struct gate *gate, struct effect *effect)
{
    if (effect->flags & EFFECT_REACHED)
        return;
    effect->flags |= EFFECT_REACHED;
    effect->failures_before = gate->matcher.failures;
    gate->waits.matched_ms = uv_now(gate->loop);
    wake_waiting(gate);
}

/* The call is listed with what was done, and the program is told if that is not what it sent. */
static void show_earlier_edit(struct call *call, const struct effect *effect)
{
    if (call->edit || !effect->edit.length || digest_equals(call->digest, effect->final))
        return;
    scoped_json edit = value_try_parse(buffer_span(&effect->edit));
    scoped_json shown = value_try_parse(call_args_shown(&call->args));
    if (!json_is_object(edit) || !json_is_object(shown))
        return;
    scoped_json edited = edit_apply(shown, edit);
    if (canonical_equal(shown, edited))
        return;
    scoped_buffer text = {0};
    value_dump(edited, &text);
    call_list_set_args(&call->gate->findings.call_list, call->entry, buffer_span(&text));
    call->edit = json_incref(edit);
}

static bool replay(struct call *call, struct effect *effect)
{
    note_reached(call->gate, effect);
    show_earlier_edit(call, effect);
    effect->has_raised = effect->state != EFFECT_DONE;
    matcher_note_outcome(&call->gate->matcher, effect);
    struct span answer =
        effect->answer.length
            ? buffer_span(&effect->answer)
            : span_of("an earlier turn made this call, and its result was not kept");
    return call_end(call, CALL_REPLAYED,
                    (struct reply){effect->has_raised ? "ToolError" : NULL, .body = answer});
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
    TAILQ_FOREACH (other, &call->gate->calls, link) {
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
        replay_release(call);
    struct match match = call->match = matcher_find(&gate->matcher, &call->fingerprints);
    if ((tool->key && is_key_held_by_another(call)) || (match.effect && match.effect->is_busy)) {
        budget_release(gate->budget, &call->charge); /* the other call may be waiting for it */
        return wait_and_retry(call, BUSY_MS);
    }
    if (is_done(match))
        return replay(call, match.effect);
    call->holds_key = tool->key != NULL;
    if (match.effect)
        note_reached(gate, match.effect);
    if (match.effect && match.kind == MATCH_SAME) {
        call->effect = match.effect;
        call->effect->is_busy = true;
    }
    return true;
}

static bool is_another_active(const struct call *call)
{
    const struct call *other;
    TAILQ_FOREACH (other, &call->gate->calls, link) {
        if (other != call && (other->invocation.is_active || other->validation))
            return true;
    }
    return false;
}

static uint64_t wait_until_ms(const struct call *call)
{
    const struct gate *gate = call->gate;
    uint64_t since_ms = MAX(call->waiting_since_ms, gate->waits.matched_ms);
    if (gate->waits.has_timed_out && since_ms == call->waiting_since_ms)
        return since_ms + SHORT_WAIT_MS;
    uint64_t active_ms = is_another_active(call) ? uv_now(gate->loop) : gate->waits.active_ms;
    return MIN(since_ms + BUSY_MS, MAX(since_ms, active_ms) + QUIET_MS);
}

static bool check_against_unknown(struct call *call)
{
    struct effect *alike =
        matcher_find_alike(&call->gate->matcher, MATCH_ALIKE, &call->fingerprints);
    if (alike && alike->is_busy) /* its retry may yet settle it */
        return wait_and_retry(call, BUSY_MS);
    if (alike)
        call->match = (struct match){MATCH_ALIKE, alike};
    return true;
}

bool replay_check_ambiguous(struct call *call)
{
    struct gate *gate = call->gate;
    struct effect *suspect;
    if (call->has_placeholder)
        return call_reject(call, CALL_INVALID,
                           "bad arguments for %s: \"" REDACTED "\" stands for a secret that is "
                           "not shown, so give the real value",
                           call->tool->name);
    if (call->tool->read_only || call->match.kind || call->is_approved)
        return true;
    if (!matcher_find_unmatched(&gate->matcher, call->tool->name, &suspect, 1))
        return check_against_unknown(call);
    uint64_t now_ms = uv_now(gate->loop);
    call->waiting_since_ms = call->waiting_since_ms ?: now_ms;
    uint64_t until_ms = wait_until_ms(call);
    if (now_ms < until_ms)
        return wait_and_retry(call, until_ms - now_ms);
    gate->waits.has_timed_out = true;
    suspect = matcher_find_alike(&gate->matcher, MATCH_SUSPECTED, &call->fingerprints) ?: suspect;
    call->match = (struct match){MATCH_SUSPECTED, suspect};
    return true;
}
