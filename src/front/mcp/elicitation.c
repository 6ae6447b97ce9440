#include "front/mcp/elicitation.h"

#include "base/text.h"
#include "loop/timer.h"
#include "mcp/protocol.h"
#include "service/service.h"

#include <stdlib.h>
#include <string.h>

#define SAID_NO "the user said no"
#define NOBODY \
    "nobody can be asked, since the MCP client has no elicitation and the config has no approver"

struct elicitation {
    TAILQ_ENTRY(elicitation) link;
    struct mcp_call *call;
    struct invocation *invocation;
    struct id key;
    json_t *form;
    bool is_sent; /* as a request of ours */
};

static void question_free(struct elicitation *question)
{
    map_remove(&question->call->session->elicitations, span_of(question->key.text), question);
    TAILQ_REMOVE(&question->call->elicitations, question, link);
    json_decref(question->form);
    free(question);
}

/* `denial` is the reason, or NULL to approve. Other questions may come or go meanwhile. */
static void decide(struct elicitation *question, const char *denial)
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

static void send_each(struct mcp_call *call)
{
    struct elicitation *question;
    TAILQ_FOREACH (question, &call->elicitations, link) {
        if (!question->is_sent)
            jsonrpc_send(call->request,
                         mcp_request(json_string(question->key.text), "elicitation/create",
                                     json_incref(question->form)));
        question->is_sent = true;
    }
}

static json_t *gather(const struct mcp_call *call)
{
    json_t *requests = json_object();
    struct elicitation *question;
    TAILQ_FOREACH (question, &call->elicitations, link) {
        json_object_set_new(
            requests, question->key.text,
            json_pack("{ss sO}", "method", "elicitation/create", "params", question->form));
    }
    return requests;
}

static void ask(void *owner);

static void ask_soon(struct mcp_call *call)
{
    defer(&call->session->owner->service->engine.loop, &call->elicit, ask, call);
}

static void ask(void *owner)
{
    struct mcp_call *call = owner;
    const struct jsonrpc_request *request = call->request;
    if (!request || TAILQ_EMPTY(&call->elicitations))
        return;
    if (!request->can_ask) {
        ask_soon(call);
        decide(TAILQ_FIRST(&call->elicitations), NOBODY);
    } else if (mcp_is_modern(request->revision)) {
        mcp_call_park(call, gather(call));
    } else {
        send_each(call);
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
    struct mcp_call *call = invocation->tool->context;
    scoped_json request = approval_parse_for_display(args, err);
    if (!request)
        return -1;
    struct elicitation *question = invocation->state = memory_new(sizeof *question);
    *question = (struct elicitation){
        .call = call,
        .invocation = invocation,
        .key = id_new("approval"),
        .form = form_for(request),
    };
    TAILQ_INSERT_TAIL(&call->elicitations, question, link);
    map_set(&call->session->elicitations, span_of(question->key.text), question);
    ask_soon(call);
    return 0;
}

static void retract(struct elicitation *question)
{
    if (question->is_sent)
        jsonrpc_send(question->call->request, mcp_cancellation(json_string(question->key.text)));
    question->is_sent = false;
}

static void abandon(struct invocation *invocation)
{
    retract(invocation->state);
    question_free(invocation->state);
}

const struct tool_provider elicitation_provider = {.invoke = invoke, .abandon = abandon};

void elicitation_retract_all(struct mcp_call *call)
{
    struct elicitation *question;
    TAILQ_FOREACH (question, &call->elicitations, link)
        retract(question);
}

void elicitation_take_response(struct mcp_connection *connection, const json_t *response)
{
    const char *key = value_text(json_object_get(response, "id"));
    struct elicitation *question = map_get(&connection->session->elicitations, span_of(key));
    if (question && question->is_sent && question->call->request->connection == connection)
        decide(question, denial_in(json_object_get(response, "result")));
}

void elicitation_take_replies(struct mcp_call *call, const json_t *replies)
{
    const char *key;
    const json_t *reply;
    json_object_foreach ((json_t *)replies, key, reply) {
        struct elicitation *question = map_get(&call->session->elicitations, span_of(key));
        if (question && question->call == call)
            decide(question, denial_in(reply));
    }
    ask_soon(call);
}
