#include "gate/approval/approval.h"

#include "base/scrub.h"
#include "base/text.h"

#include <time.h>

/* Unless max_denials is set. */
#define IN_A_ROW_MAX 3

static void advance(struct approvals *approvals);

static void close_request(struct approval_request *approval)
{
    invocation_abandon(&approval->invocation);
    TAILQ_REMOVE(&approval->approvals->open, approval, link);
    approval->approvals = NULL;
}

static void decide(struct approval_request *approval, const struct decision *decision)
{
    close_request(approval);
    approval->decided(approval->owner, decision);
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

static void record_decision(struct approvals *approvals, const struct approval_request *approval,
                            const struct decision *decision)
{
    const char *tool = approval->tool->name;
    bool is_approved = decision->verdict == DECISION_APPROVED;
    count_in_a_row(approvals->refusals, tool, !is_approved);
    count_in_a_row(approvals->refusals, digest_hex(approval->subject).text, !is_approved);
    count_in_a_row(approvals->unanswered, tool,
                   !is_approved && decision->verdict != DECISION_DENIED);
    if (decision->remember || decision->stop_asking)
        json_object_set_new(
            approvals->remembered, tool,
            json_pack("{sb ss}", "approved", is_approved, "reviewer", decision->reviewer));
}

static void on_answer(struct invocation *invocation, enum tool_outcome outcome, struct span text)
{
    struct approval_request *approval = invocation->owner;
    struct approvals *approvals = approval->approvals;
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
    record_decision(approvals, approval, &decision);
    decide(approval, &decision);
    advance(approvals);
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

static void send_request(struct approvals *approvals, struct approval_request *approval)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t expiry_ms =
        (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000) + approvals->approver->timeout_ms;
    approval->id = id_new("ask");
    scoped_json request = json_pack("{ss ss sf}", "id", approval->id.text, "tool",
                                    approval->tool->name, "expires_at", (double)expiry_ms / 1000);
    json_object_update_new(request, approval->describe(approval->owner));
    json_object_set_new(request, "summary", summarise(request));
    scoped_buffer text = {0};
    scoped_buffer escaped = {0};
    value_dump(request, &text);
    text_escape_terminal(&escaped, buffer_span(&text));
    approval->invocation =
        (struct invocation){.tool = approvals->approver, .done = on_answer, .owner = approval};
    invocation_start(&approval->invocation, approvals->loop, buffer_span(&escaped));
}

/* Why the reviewer should not be asked about this request, or NULL. */
static const char *reason_not_to_ask(const struct approvals *approvals,
                                     const struct approval_request *approval)
{
    const char *tool = approval->tool->name;
    uint64_t most = approvals->max_denials ?: IN_A_ROW_MAX;
    if (json_is_false(json_object_get(json_object_get(approvals->remembered, tool), "approved")))
        return "the reviewer asked for no more requests about this tool";
    if (count_of(approvals->unanswered, tool) >= most)
        return "too many requests in a row got no answer";
    if (approvals->max_denials && count_of(approvals->refusals, tool) >= most)
        return "the tool was turned down too many times in a row (max_denials)";
    if (count_of(approvals->refusals, digest_hex(approval->subject).text) >= most)
        return "the same request was turned down too many times in a row";
    return NULL;
}

/* Decides a request that nobody need be asked about, and returns whether it did. */
static bool decide_without_asking(struct approvals *approvals, struct approval_request *approval)
{
    const json_t *remembered = json_object_get(approvals->remembered, approval->tool->name);
    struct decision decision = {.verdict = DECISION_NOT_ASKED};
    if (!approvals->approver)
        decision = (struct decision){DECISION_DENIED, .reason = "there is no approver to ask"};
    else if (json_is_true(json_object_get(remembered, "approved")) && !approval->ignores_remembered)
        decision =
            (struct decision){.verdict = DECISION_APPROVED,
                              .reason = "the tool was approved for the rest of the run",
                              .reviewer = value_text(json_object_get(remembered, "reviewer"))};
    else if (approval->invocation.is_active ||
             !(decision.reason = reason_not_to_ask(approvals, approval)))
        return false;
    decide(approval, &decision);
    return true;
}

/* Returns false when there is nothing to do. */
static bool take_step(struct approvals *approvals)
{
    uint64_t pending = 0;
    struct approval_request *approval, *unsent = NULL;
    TAILQ_FOREACH (approval, &approvals->open, link) {
        if (decide_without_asking(approvals, approval))
            return true;
        pending += approval->invocation.is_active;
        if (!unsent && !approval->invocation.is_active)
            unsent = approval;
    }
    if (!unsent || pending >= approvals->max_pending)
        return false;
    send_request(approvals, unsent);
    return true;
}

static void advance(struct approvals *approvals)
{
    if (approvals->is_advancing)
        return;
    approvals->is_advancing = true;
    while (!approvals->is_stopped && take_step(approvals))
        ;
    approvals->is_advancing = false;
    if (approvals->is_waiting == TAILQ_EMPTY(&approvals->open)) {
        approvals->is_waiting = !approvals->is_waiting;
        approvals->waiting(approvals->owner, approvals->is_waiting);
    }
}

void approvals_ask(struct approvals *approvals, struct approval_request *approval)
{
    approval->approvals = approvals;
    TAILQ_INSERT_TAIL(&approvals->open, approval, link);
    advance(approvals);
}

bool approvals_withdraw(struct approval_request *approval)
{
    struct approvals *approvals = approval->approvals;
    if (!approvals)
        return false;
    close_request(approval);
    advance(approvals);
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
