#include "loop/timer.h"
#include "tools/tool.h"

#include <stdlib.h>

static void deactivate(struct invocation *invocation)
{
    timer_free(invocation->timer);
    defer_cancel(&invocation->report_failure);
    free(invocation->failure);
    invocation->timer = NULL;
    invocation->failure = NULL;
    invocation->is_active = false;
}

void invocation_finish(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    deactivate(invocation);
    invocation->done(invocation, outcome, answer);
}

void invocation_abandon(struct invocation *invocation)
{
    if (invocation->is_active && !invocation->failure)
        invocation->tool->provider->abandon(invocation);
    deactivate(invocation);
}

void invocation_stop(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    invocation_abandon(invocation);
    invocation->done(invocation, outcome, answer);
}

static void on_timeout(void *owner)
{
    struct invocation *invocation = owner;
    const struct tool *tool = invocation->tool;
    scoped_string message =
        string_format("%s timed out after %g s", tool->name, (double)tool->timeout_ms / 1000);
    invocation_stop(invocation, TOOL_TIMED_OUT, span_of(message));
}

static void report_failure(void *owner)
{
    struct invocation *invocation = owner;
    struct error failure = *invocation->failure;
    invocation_finish(invocation, failure.kind == ERROR_CONFIG ? TOOL_REJECTED : TOOL_NOT_DONE,
                      span_of(failure.message));
}

void invocation_start(struct invocation *invocation, uv_loop_t *loop, struct span args)
{
    const struct tool *tool = invocation->tool;
    struct error err;
    invocation->loop = loop;
    invocation->is_active = true;
    if (tool->provider->invoke(invocation, args, &err) < 0) {
        invocation->failure = memory_new(sizeof err);
        *invocation->failure = err;
        defer(loop, &invocation->report_failure, report_failure, invocation);
    } else if (tool->timeout_ms) {
        invocation->timer = timer_new(loop, invocation);
        timer_set(invocation->timer, tool->timeout_ms, on_timeout);
    }
}

void invocation_start_json(struct invocation *invocation, uv_loop_t *loop, const json_t *args)
{
    scoped_buffer text = {0};
    value_dump(args, &text);
    invocation_start(invocation, loop, buffer_span(&text));
}
