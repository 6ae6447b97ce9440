#include "front/rpc/caller.h"

#include "json/read.h"

#include <inttypes.h>
#include <stdlib.h>

struct remote_call {
    LIST_ENTRY(remote_call) siblings;
    json_int_t id;
    struct invocation *invocation;
};

static int invoke_tool(struct invocation *invocation, struct span args, struct error *err)
{
    struct caller *caller = invocation->tool->context;
    struct remote_call *call = memory_new(sizeof *call);
    call->id = ++caller->last_call;
    call->invocation = invocation;
    invocation->state = call;
    LIST_INSERT_HEAD(&caller->calls, call, siblings);
    const char *kind = invocation->tool->definition ? "tool" : "callback";
    exchange_send(&caller->exchange, "call",
                  json_pack("{sI ss sO*}", "call", call->id, kind, invocation->tool->name, "about",
                            invocation->about),
                  &args, 1);
    return 0;
}

static void call_free(struct remote_call *call)
{
    LIST_REMOVE(call, siblings);
    free(call);
}

static void abandon_tool(struct invocation *invocation)
{
    struct remote_call *call = invocation->state;
    exchange_send(invocation->tool->context, "abandon", json_pack("{sI}", "call", call->id), NULL,
                  0);
    call_free(call);
}

const struct tool_provider caller_provider = {.invoke = invoke_tool, .abandon = abandon_tool};

static int read_outcome(const json_t *name, enum tool_outcome *outcome, struct error *err)
{
    if (tool_outcome_named(span_of(value_text(name)), outcome))
        return 0;
    return read_refuse(name, "the outcome of a call", err);
}

int caller_reply(struct exchange *exchange, struct message *message, struct error *err)
{
    struct caller *caller = (struct caller *)exchange;
    enum tool_outcome outcome;
    if (read_outcome(json_object_get(message->header, "outcome"), &outcome, err) < 0)
        return -1;
    struct remote_call *call = LIST_FIRST(&caller->calls);
    while (call && call->id != json_integer_value(json_object_get(message->header, "call")))
        call = LIST_NEXT(call, siblings);
    if (!call)
        return 0; /* it was abandoned while the reply was on its way */
    struct invocation *invocation = call->invocation;
    call_free(call);
    if (message->size <= TOOL_VALUE_MAX) {
        invocation_finish(invocation, outcome, message->blobs);
        return 0;
    }
    scoped_string refusal =
        string_format("the result of %s is %" PRIu64 " bytes as JSON, over the limit of %zu",
                      invocation->tool->name, message->size, TOOL_VALUE_MAX);
    invocation_finish(invocation, outcome == TOOL_RETURNED ? TOOL_UNSENDABLE : outcome,
                      span_of(refusal));
    return 0;
}

void caller_send_journal(void *exchange, struct span bytes, bool is_whole, size_t effect_count)
{
    exchange_send(exchange, "journal",
                  json_pack("{sb sI}", "whole", is_whole, "effects", (json_int_t)effect_count),
                  &bytes, 1);
}

void caller_send_result(struct exchange *exchange, const char *event, json_t *step,
                        const struct result *result)
{
    exchange_send(exchange, event,
                  json_pack("{sO* sO sO}", "step", step, "result", result->fields, "summary",
                            result->summary),
                  (struct span[]){result->output[0], result->output[1], result->journal}, 3);
}
