#include "gate/approval/approval.h"

#include "base/scrub.h"
#include "base/text.h"
#include "gate/audit_events.h"

#include <time.h>

/* Unless max_denials is set. */
#define IN_A_ROW_MAX 3

static void advance(struct gate *gate);

static void close_request(struct call *call)
{
    invocation_abandon(&call->approval.invocation);
    TAILQ_REMOVE(&call->gate->approvals.open, call, approval.link);
    call->approval.is_open = false;
}

static void decide(struct call *call, const struct decision *decision)
{
    close_request(call);
    call_take_decision(call, decision);
}

const struct typed_key decision_members[] = {
    {"args", VALUE_OBJECT},      {"reason", VALUE_STRING},       {"reviewer", VALUE_STRING},
    {"remember", VALUE_BOOLEAN}, {"stop_asking", VALUE_BOOLEAN}, {0},
};

/* Only `true`, or a map whose "approved" is, approves. */
static int read_answer(const json_t *answer, struct decision *decision, struct error *err)
{
    static const char *const others[] = {"approved", "id", NULL};
    const json_t *approved = json_is_object(answer) ? json_object_get(answer, "approved") : answer;
    if (!json_is_boolean(approved))
        return read_refuse(answer, "true, false, or a map with \"approved\"", err);
    if (read_shape(answer, decision_members, others, err) < 0)
        return -1;
    *decision = (struct decision){
        .verdict = json_is_true(approved) ? DECISION_APPROVED : DECISION_DENIED,
        .args = json_is_true(approved) ? value_member(answer, "args") : NULL,
        .reason = json_string_value(json_object_get(answer, "reason")),
        .reviewer = json_string_value(json_object_get(answer, "reviewer")),
        .remember = json_is_true(approved) && json_is_true(json_object_get(answer, "remember")),
        .stop_asking =
            json_is_false(approved) && json_is_true(json_object_get(answer, "stop_asking")),
    };
    return 0;
}

static uint64_t count_of(const json_t *counts, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(counts, name));
}

static void count_in_a_row(json_t *counts, const char *name, bool goes_on)
{
    if (goes_on)
        json_object_set_new(counts, name, json_integer((json_int_t)count_of(counts, name) + 1));
    else
        json_object_del(counts, name);
}

/* A health check asks whether the program should go on, whatever the call. */
static struct digest_text subject_of(const struct call *call)
{
    return digest_hex(call->seems_unhealthy ? digest_of(span_of(call->tool->name)) : call->subject);
}

static void record_decision(const struct call *call, const struct decision *decision)
{
    struct approvals *approvals = &call->gate->approvals;
    const char *tool = call->tool->name;
    bool is_approved = decision->verdict == DECISION_APPROVED;
    count_in_a_row(approvals->refusals, tool, !is_approved);
    count_in_a_row(approvals->refusals, subject_of(call).text, !is_approved);
    count_in_a_row(approvals->unanswered, tool,
                   !is_approved && decision->verdict != DECISION_DENIED);
    if (decision->remember || decision->stop_asking)
        json_object_set_new(
            approvals->remembered, tool,
            json_pack("{sb ss}", "approved", is_approved, "reviewer", decision->reviewer));
}

static void on_answer(struct invocation *invocation, enum tool_outcome outcome, struct span text)
{
    struct call *call = invocation->owner;
    struct gate *gate = call->gate;
    struct decision decision = {.verdict = DECISION_FAILED};
    struct error err;
    scoped_json answer = outcome == TOOL_RETURNED ? value_parse(text, &err) : NULL;
    if (outcome == TOOL_TIMED_OUT) {
        decision.verdict = DECISION_EXPIRED;
        error_set(&err, ERROR_SANDBOX, 0, "nobody answered within %g s",
                  (double)invocation->tool->timeout_ms / 1000);
    } else if (outcome != TOOL_RETURNED) {
        scoped_buffer error_text = {0};
        scrub_secrets(text, &error_text);
        decision.verdict = outcome == TOOL_REJECTED ? DECISION_DENIED : DECISION_FAILED;
        error_set(
            &err, ERROR_SANDBOX, 0, "%s%.1024s",
            outcome == TOOL_REJECTED ? "" : "the approver failed: ", buffer_data(&error_text));
    } else if (!answer || read_answer(answer, &decision, &err) < 0) {
        error_prefix(&err, "the approver's answer cannot be read");
    } else {
        err.message[0] = '\0';
        decision.reviewer = decision.reviewer ? decision.reviewer : invocation->tool->name;
    }
    scoped_json failure = err.message[0] ? value_from_text(span_of(err.message)) : NULL;
    decision.reason = failure ? json_string_value(failure) : decision.reason;
    record_decision(call, &decision);
    decide(call, &decision);
    advance(gate);
}

/* The call in one line that is safe to print. */
static json_t *summarise(const json_t *request)
{
    scoped_buffer line = {0};
    scoped_buffer escaped = {0};
    value_dump(json_object_get(request, "tool"), &line);
    buffer_add_byte(&line, ' ');
    value_dump(json_object_get(request, "args"), &line);
    text_escape_terminal(&escaped, buffer_span(&line));
    return value_from_text(buffer_span(&escaped));
}

static void send_request(struct call *call, const struct tool *approver)
{
    const struct gate *gate = call->gate;
    struct approval_request *approval = &call->approval;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t expiry_ms =
        (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000) + approver->timeout_ms;
    approval->id = id_new("ask");
    scoped_json request =
        json_pack("{ss ss sf so so ss so sO}", "id", approval->id.text, "tool", call->tool->name,
                  "expires_at", (double)expiry_ms / 1000, "args",
                  value_try_parse(call_args_shown(&call->args)), "reason",
                  value_from_text(span_of(call_ask_reason(call))), "run", gate->info.run, "code",
                  audit_events_code(gate), "labels", gate->info.labels);
    json_object_set_new(request, "summary", summarise(request));
    scoped_buffer text = {0};
    scoped_buffer escaped = {0};
    value_dump(request, &text);
    text_escape_terminal(&escaped, buffer_span(&text));
    approval->invocation = (struct invocation){.tool = approver, .done = on_answer, .owner = call};
    invocation_start(&approval->invocation, gate->loop, buffer_span(&escaped));
}

/* Why the reviewer should not be asked about this request, or NULL. */
static const char *reason_not_to_ask(const struct call *call)
{
    const struct approvals *approvals = &call->gate->approvals;
    const char *tool = call->tool->name;
    uint64_t max_denials = call->gate->settings->max_denials, most = max_denials ?: IN_A_ROW_MAX;
    if (json_is_false(json_object_get(json_object_get(approvals->remembered, tool), "approved")))
        return "the reviewer asked for no more requests about this tool";
    if (count_of(approvals->unanswered, tool) >= most)
        return "too many requests in a row got no answer";
    if (max_denials && count_of(approvals->refusals, tool) >= most)
        return "the tool was turned down too many times in a row (max_denials)";
    if (count_of(approvals->refusals, subject_of(call).text) >= most)
        return "the same request was turned down too many times in a row";
    const struct wait_listener *listener = &call->gate->settings->wait_listener;
    return listener->reason_not_to_wait ? listener->reason_not_to_wait(listener->context) : NULL;
}

/* Decides a request that nobody need be asked about, and returns whether it did. */
static bool decide_without_asking(struct call *call, const struct tool *approver)
{
    const json_t *remembered = json_object_get(call->gate->approvals.remembered, call->tool->name);
    struct decision decision = {.verdict = DECISION_NOT_ASKED};
    if (!approver)
        decision = (struct decision){DECISION_DENIED, .reason = "there is no approver to ask"};
    else if (json_is_true(json_object_get(remembered, "approved")) && !call->forced_ask_reason)
        decision =
            (struct decision){.verdict = DECISION_APPROVED,
                              .reason = "the tool was approved for the rest of the run",
                              .reviewer = value_text(json_object_get(remembered, "reviewer"))};
    else if (call->approval.invocation.is_active || !(decision.reason = reason_not_to_ask(call)))
        return false;
    decide(call, &decision);
    return true;
}

/* Returns false when there is nothing to do. */
static bool take_step(struct gate *gate)
{
    const struct tool *approver = gate_settings_callback(gate->settings, CALLBACK_APPROVER);
    uint64_t pending = 0;
    struct call *call, *unsent = NULL;
    TAILQ_FOREACH (call, &gate->approvals.open, approval.link) {
        if (decide_without_asking(call, approver))
            return true;
        pending += call->approval.invocation.is_active;
        if (!unsent && !call->approval.invocation.is_active)
            unsent = call;
    }
    if (!unsent || pending >= gate->settings->max_pending)
        return false;
    send_request(unsent, approver);
    return true;
}

static void advance(struct gate *gate)
{
    struct approvals *approvals = &gate->approvals;
    if (approvals->is_advancing)
        return;
    approvals->is_advancing = true;
    while (!approvals->is_stopped && take_step(gate))
        ;
    approvals->is_advancing = false;
    if (approvals->is_waiting == TAILQ_EMPTY(&approvals->open)) {
        approvals->is_waiting = !approvals->is_waiting;
        gate->client->waiting(gate->owner, approvals->is_waiting);
        const struct wait_listener *listener = &gate->settings->wait_listener;
        if (listener->changed)
            listener->changed(listener->context, approvals->is_waiting);
    }
}

void approvals_ask(struct call *call)
{
    call->approval.is_open = true;
    TAILQ_INSERT_TAIL(&call->gate->approvals.open, call, approval.link);
    advance(call->gate);
}

bool approvals_withdraw(struct call *call)
{
    if (!call->approval.is_open)
        return false;
    close_request(call);
    advance(call->gate);
    return true;
}

void approvals_init(struct approvals *approvals)
{
    TAILQ_INIT(&approvals->open);
    approvals->refusals = json_object();
    approvals->unanswered = json_object();
    approvals->remembered = json_object();
}

void approvals_free(struct approvals *approvals)
{
    json_decref(approvals->refusals);
    json_decref(approvals->unanswered);
    json_decref(approvals->remembered);
}
