#include "gate/call.h"

#include <string.h>

/* The body goes as a string, and so does the answer's, so that nothing on the way can change how it
 * is written. */
static void ask(struct gate *gate, struct invocation *invocation, const char *step,
                struct span body, invocation_callback *done, void *owner)
{
    scoped_json query = json_pack("[so]", step, value_from_text(body));
    *invocation =
        (struct invocation){.tool = gate_settings_callback(gate->settings, CALLBACK_RELAY),
                            .done = done,
                            .owner = owner};
    invocation_start_json(invocation, gate->loop, query);
}

/* Returns the answer's first item, and adds its body to `body`. If there was no answer, returns
 * NULL and adds the reason. */
static json_t *read_answer(enum tool_outcome outcome, struct span answer, struct buffer *body)
{
    scoped_json pair = outcome == TOOL_RETURNED ? value_try_parse(answer) : NULL;
    if (!pair) {
        buffer_add_text(body, "the gate did not answer: ");
        buffer_add(body, answer);
    }
    value_add_text(json_array_get(pair, 1), body);
    return json_incref(json_array_get(pair, 0));
}

bool remote_gate_is_set(const struct gate *gate)
{
    return gate_settings_callback(gate->settings, CALLBACK_RELAY) != NULL;
}

static void on_opened(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    struct gate *gate = invocation->owner;
    scoped_buffer body = {0};
    scoped_json word = read_answer(outcome, answer, &body);
    struct error failure;
    error_set(&failure, ERROR_SANDBOX, 0, "%s", buffer_data(&body));
    gate->findings.is_over_budget = value_is(word, "BudgetExceeded");
    bool has_failed = !value_is(word, "ok") && !gate->findings.is_over_budget;
    gate->client->opened(gate->owner, has_failed ? &failure : NULL);
}

void remote_gate_open(struct gate *gate)
{
    scoped_buffer body = {0};
    value_dump(gate->layers, &body);
    ask(gate, &gate->relay, "open", buffer_span(&body), on_opened, gate);
}

static void on_status(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    struct gate *gate = invocation->owner;
    scoped_buffer body = {0};
    scoped_json word = read_answer(outcome, answer, &body);
    gate->client->waiting(gate->owner, value_is(word, "waiting"));
    if (value_is(word, "unhealthy"))
        gate->client->unhealthy(gate->owner);
    else if (value_is(word, "waiting") || value_is(word, "working"))
        ask(gate, &gate->relay, "watch", span_of("null"), on_status, gate);
}

static void on_answered(struct invocation *invocation, enum tool_outcome outcome,
                        struct span answer)
{
    static const char *const exceptions[] = {"ToolDenied", "ApprovalExpired", "BudgetExceeded"};
    struct call *call = invocation->owner;
    scoped_buffer body = {0};
    scoped_json word = read_answer(outcome, answer, &body);
    scoped_buffer first_line = {0};
    value_add_text(word, &first_line);
    struct span rest = buffer_span(&first_line), before = rest, edit = {0};
    if (span_split(&rest, ' ', &before) && !memchr(rest.data, '\n', rest.length))
        edit = rest;
    const char *exception = span_equals(before, "ok") ? NULL : "ToolError";
    for (size_t i = 0; i < COUNT(exceptions); i++)
        exception = value_is(word, exceptions[i]) ? exceptions[i] : exception;
    call->gate->findings.is_over_budget |= value_is(word, "BudgetExceeded");
    call_end(call, CALL_UNKNOWN, (struct reply){exception, buffer_span(&body), edit});
}

void remote_gate_call(struct call *call, const char *name)
{
    struct gate *gate = call->gate;
    if (!gate->relay.is_active)
        ask(gate, &gate->relay, "watch", span_of("null"), on_status, gate);
    scoped_json tool = json_string_nocheck(name);
    scoped_buffer body = {0};
    buffer_add_text(&body, "{\"tool\":");
    value_dump(tool, &body);
    buffer_add_text(&body, ",\"args\":");
    buffer_add(&body, buffer_span(&call->args.text));
    buffer_add_byte(&body, '}');
    ask(gate, &call->invocation, "call", buffer_span(&body), on_answered, call);
}
