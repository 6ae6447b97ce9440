#include "front/mcp/questions.h"

#include "base/text.h"
#include "loop/timer.h"
#include "mcp/protocol.h"

#include <stdlib.h>
#include <string.h>

#define SUMMARY_BYTES (64 * KIB)
#define SAID_NO "the user said no"
#define NOBODY \
    "nobody can be asked, since the MCP client has no elicitation and the config has no approver"

struct question {
    TAILQ_ENTRY(question) others;
    struct errand *errand;
    struct invocation *invocation;
    struct id key;
    json_t *form;
    bool is_sent; /* as a request of ours */
};

static void question_free(struct question *question)
{
    TAILQ_REMOVE(&question->errand->questions, question, others);
    json_decref(question->form);
    free(question);
}

/* `denial` is the reason, or NULL to approve. Other questions may come or go meanwhile. */
static void decide(struct question *question, const char *denial)
{
    struct invocation *invocation = question->invocation;
    scoped_json decision = json_pack("{sb ss*}", "approved", !denial, "reason", denial);
    scoped_buffer text = {0};
    value_dump(decision, &text);
    question_free(question);
    if (denial && strcmp(denial, SAID_NO) != 0) /* so a repair may ask again */
        invocation_finish(invocation, TOOL_REJECTED, span_of(denial));
    else
        invocation_finish(invocation, TOOL_RETURNED, buffer_span(&text));
}

static const char *denial_in(const json_t *reply)
{
    const json_t *action = json_object_get(reply, "action");
    const json_t *approve = json_object_get(json_object_get(reply, "content"), "approve");
    if (value_is(action, "accept") && json_is_boolean(approve))
        return json_is_true(approve) ? NULL : SAID_NO;
    if (value_is(action, "decline"))
        return SAID_NO;
    return value_is(action, "cancel") ? "the user dismissed the question"
                                      : "the MCP client sent no answer that can be read";
}

static void send_each(struct errand *errand)
{
    struct question *question = TAILQ_FIRST(&errand->questions);
    for (; question; question = TAILQ_NEXT(question, others)) {
        if (!question->is_sent)
            ticket_send(errand->ticket,
                        mcp_request(json_string(question->key.text), "elicitation/create",
                                    json_incref(question->form)));
        question->is_sent = true;
    }
}

static json_t *gather(const struct errand *errand)
{
    json_t *requests = json_object();
    struct question *question = TAILQ_FIRST(&errand->questions);
    for (; question; question = TAILQ_NEXT(question, others)) {
        json_object_set_new(
            requests, question->key.text,
            json_pack("{ss sO}", "method", "elicitation/create", "params", question->form));
    }
    return requests;
}

static void pose(void *owner)
{
    struct errand *errand = owner;
    const struct ticket *ticket = errand->ticket;
    if (!ticket || TAILQ_EMPTY(&errand->questions))
        return;
    if (!ticket->can_ask) {
        timer_set(errand->question_timer, 0, pose);
        decide(TAILQ_FIRST(&errand->questions), NOBODY);
    } else if (mcp_is_modern(ticket->revision)) {
        errand_park(errand, gather(errand));
    } else {
        send_each(errand);
    }
}

/* The box must be ticked, so that a client which accepts empty forms unasked approves nothing. */
static json_t *form_for(const json_t *request)
{
    scoped_buffer message = {0};
    scoped_buffer reason = {0};
    value_add_text(json_object_get(request, "reason"), &reason);
    buffer_add_text(&message, "The program wants to call ");
    value_add_text(json_object_get(request, "summary"), &message);
    buffer_add_text(&message, "\nYou are asked because ");
    text_escape_terminal(&message, buffer_span(&reason));
    buffer_add_byte(&message, '.');
    // clang-format off
    return json_pack("{so s{ss s{s{ss ss}} s[s]}}",
        "message", value_from_text(buffer_span(&message)),
        "requestedSchema",
            "type", "object",
            "properties", "approve", "type", "boolean", "title", "Allow this call",
            "required", "approve");
    // clang-format on
}

static int invoke(struct invocation *invocation, struct span args, struct error *err)
{
    struct errand *errand = invocation->tool->context;
    scoped_json request = value_parse(args, err);
    if (!request)
        return -1;
    if (json_string_length(json_object_get(request, "summary")) > SUMMARY_BYTES)
        return fail_config(err, 0,
                           "the arguments are too long to show, and a part would hide the rest");
    struct question *question = invocation->state = memory_new(sizeof *question);
    *question = (struct question){
        .errand = errand,
        .invocation = invocation,
        .key = id_new("approval"),
        .form = form_for(request),
    };
    TAILQ_INSERT_TAIL(&errand->questions, question, others);
    timer_set(errand->question_timer, 0, pose);
    return 0;
}

static void retract(struct question *question)
{
    if (question->is_sent)
        ticket_send(question->errand->ticket, mcp_cancellation(json_string(question->key.text)));
    question->is_sent = false;
}

static void abandon(struct invocation *invocation)
{
    retract(invocation->state);
    question_free(invocation->state);
}

const struct tool_provider question_provider = {.invoke = invoke, .abandon = abandon};

void questions_retract(struct errand *errand)
{
    struct question *question = TAILQ_FIRST(&errand->questions);
    for (; question; question = TAILQ_NEXT(question, others))
        retract(question);
}

static struct question *find(const struct errand *errand, const char *key)
{
    struct question *question = TAILQ_FIRST(&errand->questions);
    while (question && !span_equals(span_of(key), question->key.text))
        question = TAILQ_NEXT(question, others);
    return question;
}

void questions_take_response(struct mcp_peer *peer, const json_t *response)
{
    const char *key = value_text(json_object_get(response, "id"));
    for (struct ticket *each = LIST_FIRST(&peer->tickets); each; each = LIST_NEXT(each, others)) {
        struct question *question = find(each->errand, key);
        if (question && question->is_sent) {
            decide(question, denial_in(json_object_get(response, "result")));
            return;
        }
    }
}

void questions_take_replies(struct errand *errand, const json_t *replies)
{
    const char *key;
    const json_t *reply;
    json_object_foreach ((json_t *)replies, key, reply) {
        struct question *question = find(errand, key);
        if (question)
            decide(question, denial_in(reply));
    }
    timer_set(errand->question_timer, 0, pose);
}
