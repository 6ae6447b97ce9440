#include "gate/gate.h"

#include "loop/timer.h"
#include "json/schema.h"

#include <stdlib.h>
#include <sys/queue.h>

struct call {
    LIST_ENTRY(call) siblings;
    struct gate *gate;
    size_t entry; /* in the ledger */
    struct invocation invocation;
    struct timer *deadline;
    reply_callback *reply;
    void *owner;
};

struct gate {
    uv_loop_t *loop;
    const struct toolset *tools;
    struct ledger ledger;
    LIST_HEAD(, call) calls;
};

static void call_free(struct call *call)
{
    LIST_REMOVE(call, siblings);
    timer_free(call->deadline);
    free(call);
}

static void finish(struct call *call, enum call_status status, struct reply reply)
{
    reply_callback *send = call->reply;
    void *owner = call->owner;
    call->gate->ledger.entries[call->entry].status = status;
    call_free(call);
    send(owner, reply);
}

static void on_done(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    static const enum call_status statuses[] = {
        [TOOL_RETURNED] = CALL_DONE,   [TOOL_RAISED] = CALL_FAILED, [TOOL_REJECTED] = CALL_INVALID,
        [TOOL_UNSENDABLE] = CALL_DONE, [TOOL_LOST] = CALL_UNKNOWN,
    };
    finish(invocation->owner, statuses[outcome],
           (struct reply){outcome == TOOL_RETURNED ? NULL : "ToolError", answer});
}

static void on_deadline(void *owner)
{
    struct call *call = owner;
    const struct tool *tool = call->invocation.tool;
    tool->provider->abandon(&call->invocation);
    scoped_string message = string_format("%s timed out after %g s; it may still take effect",
                                          tool->name, (double)tool->timeout_ms / 1000);
    on_done(&call->invocation, TOOL_LOST, span_of(message));
}

static void invoke(struct call *call, const struct tool *tool, struct span args)
{
    call->invocation = (struct invocation){.tool = tool, .done = on_done, .owner = call};
    if (tool->timeout_ms) {
        call->deadline = timer_new(call->gate->loop, call);
        timer_set(call->deadline, tool->timeout_ms, on_deadline);
    }
    tool->provider->invoke(&call->invocation, args);
}

void gate_call(struct gate *gate, const char *name, json_t *args, reply_callback *reply,
               void *owner)
{
    struct error err;
    /* The tool gets the arguments as they were checked, and not as they were spelled. */
    scoped_buffer text = {0};
    value_dump(args, &text);
    if (ledger_add(&gate->ledger, name, buffer_span(&text), &err) < 0) {
        reply(owner, (struct reply){"ToolError", span_of(err.message)});
        return;
    }
    struct call *call = memory_new(sizeof *call);
    *call = (struct call){
        .gate = gate, .entry = gate->ledger.count - 1, .reply = reply, .owner = owner};
    LIST_INSERT_HEAD(&gate->calls, call, siblings);

    const struct tool *tool = toolset_find(gate->tools, name, &err);
    if (tool && schema_check(tool->schema, args, &err) < 0) {
        error_prefix(&err, "bad arguments for %s", name);
        tool = NULL;
    }
    if (!tool)
        finish(call, CALL_INVALID, (struct reply){"ToolError", span_of(err.message)});
    else if (tool->irreversible)
        finish(call, CALL_DENIED,
               (struct reply){"ToolDenied", span_of("the tool is irreversible, so it needs "
                                                    "approval, and there is no approver")});
    else
        invoke(call, tool, buffer_span(&text));
}

struct gate *gate_new(uv_loop_t *loop, const struct toolset *tools)
{
    struct gate *gate = memory_new(sizeof *gate);
    gate->loop = loop;
    gate->tools = tools;
    return gate;
}

void gate_close(struct gate *gate)
{
    for (struct call *call = LIST_FIRST(&gate->calls), *next; call; call = next) {
        next = LIST_NEXT(call, siblings);
        call->invocation.tool->provider->abandon(&call->invocation);
        call_free(call);
    }
}

const struct ledger *gate_ledger(const struct gate *gate)
{
    return &gate->ledger;
}

void gate_free(struct gate *gate)
{
    gate_close(gate);
    ledger_free(&gate->ledger);
    free(gate);
}
