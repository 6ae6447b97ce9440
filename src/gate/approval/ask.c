/* The step that puts a call to a person, if it needs one, and acts on the answer. */
#include "gate/call.h"

#include "gate/approval/edit.h"
#include "gate/audit_events.h"

const char *call_ask_reason(const struct call *call)
{
    return call->forced_ask_reason ?: call->asks_because;
}

static void record_denial(struct call *call, const char *reason)
{
    struct effect *denial = journal_add(call->gate->journal, call->tool->name);
    fingerprints_add_all(&denial->fingerprints, &call->fingerprints, 0);
    journal_settle(call->gate->journal, denial, EFFECT_DENIED, span_of(reason));
}

static void reject(struct call *call, const struct decision *decision)
{
    static const struct {
        enum call_status status;
        const char *exception, *words, *note;
    } endings[] = {
        [DECISION_DENIED] = {CALL_DENIED, "ToolDenied", "it was denied",
                             "could not be put to a reviewer"},
        [DECISION_EXPIRED] = {CALL_EXPIRED, "ApprovalExpired", "it was not given", NULL},
        [DECISION_FAILED] = {CALL_REFUSED, "ToolError", "nobody decided", "got no decision"},
        [DECISION_NOT_ASKED] = {CALL_REFUSED, "ToolDenied", "nobody was asked",
                                "was refused without being put to a reviewer"},
    };
    const char *tool = call->tool->name;
    scoped_json text = json_string(decision->reason);
    scoped_buffer reason = {0};
    value_add_text(text, &reason);
    bool is_denial = decision->verdict == DECISION_DENIED;
    if (is_denial && decision->reviewer)
        record_denial(call, buffer_data(&reason));
    else if (endings[decision->verdict].note && (!is_denial || call->approval.id.text[0]))
        gate_note_call(call->gate,
                       string_format("A call to %s %s: %s", tool, endings[decision->verdict].note,
                                     buffer_data(&reason)));
    scoped_string message =
        string_format("%s needs approval, because %s, and %s%s%.2000s%s", tool,
                      call_ask_reason(call), endings[decision->verdict].words,
                      reason.length ? ": " : "", buffer_data(&reason), replay_advice(call));
    call_end(call, endings[decision->verdict].status,
             (struct reply){endings[decision->verdict].exception, .body = span_of(message)});
}

void call_take_decision(struct call *call, const struct decision *decision)
{
    audit_events_decision(call, decision);
    if (decision->verdict != DECISION_APPROVED) {
        reject(call, decision);
        return;
    }
    if (call->forced_ask_reason)
        call->gate->loop_detector.count = 0;
    call->is_approved = true;
    call->approved_despite = call->match.effect;
    if (call->match.kind == MATCH_SUSPECTED)
        call->match.effect->flags |= EFFECT_REVIEWED;
    if (decision->args)
        call_change_args(call, decision->args, true);
    else
        call_proceed(call);
}

static void deny_as_before(struct call *call, const struct effect *denial)
{
    scoped_string reason =
        string_format("a reviewer denied it in an earlier attempt%s%s",
                      denial->answer.length ? ": " : "", buffer_data(&denial->answer));
    scoped_json text = value_from_text(span_of(reason));
    call_take_decision(call,
                       &(struct decision){.verdict = DECISION_DENIED, .reason = value_text(text)});
}

/* Applies the edit that a reviewer made in an earlier attempt. Returns whether it did, in which
 * case the call may have been freed. */
static bool take_earlier_edit(struct call *call)
{
    scoped_json edit = value_try_parse(buffer_span(&call->effect->edit));
    if (call->has_taken_earlier_edit || !edit_is_whole(edit))
        return false;
    scoped_json bound = value_try_parse(buffer_span(&call->args.text));
    scoped_json wanted = edit_apply(bound, edit);
    call->has_taken_earlier_edit = true;
    call->step--; /* so this step runs again if the edit changes nothing */
    call_change_args(call, wanted, true);
    return true;
}

/* Retrying an idempotent tool with the same key cannot make a second effect. */
static bool is_harmless_retry(const struct call *call)
{
    const struct effect *effect = call->effect;
    return call->match.kind == MATCH_SAME && call->tool->idempotent &&
           !(effect->flags & EFFECT_ELSEWHERE) && !digest_equals(effect->key, (struct digest){0});
}

static bool lacks_earlier_edit(const struct call *call)
{
    return call->effect->edit.length && !digest_equals(call->digest, call->effect->final);
}

bool call_seek_approval(struct call *call)
{
    if (call->is_approved && (!call->match.effect || call->match.effect == call->approved_despite))
        return true;
    bool is_harmless = is_harmless_retry(call);
    bool had_approval = is_harmless && call->effect->flags & EFFECT_ALLOWED;
    if (had_approval && lacks_earlier_edit(call) && take_earlier_edit(call))
        return false;
    /* A default or a hook may give other arguments this time, which nobody has allowed. */
    bool was_allowed = had_approval && digest_equals(call->digest, call->effect->final);
    if (call->match.kind && (!is_harmless || lacks_earlier_edit(call)))
        string_replace(&call->forced_ask_reason, replay_explain(call));
    if (!call->forced_ask_reason && (was_allowed || call->is_approved || !call->asks_because))
        return true;
    call->approval = (struct approval_request){0};
    const struct effect *denial = matcher_find_denial(&call->gate->matcher, &call->fingerprints);
    if (denial)
        deny_as_before(call, denial);
    else
        approvals_ask(call);
    return false;
}
