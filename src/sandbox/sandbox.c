#include "sandbox/sandbox.h"

#include <errno.h>
#include <stdlib.h>

static void advance(void *owner);

/* Deferred, so that a task never begins or ends within another task's callback. */
static void advance_soon(struct sandbox *sandbox)
{
    defer(&sandbox->engine->loop, &sandbox->advance, advance, sandbox);
}

void sandbox_wake(void *sandbox)
{
    advance_soon(sandbox);
}

static bool may_begin(const struct sandbox *sandbox, const struct task *task)
{
    return sandbox->state == SANDBOX_READY &&
           (!task->ops->may_begin || task->ops->may_begin(task->owner));
}

static struct task *active(const struct sandbox *sandbox, enum task_queue queue)
{
    struct task *task = TAILQ_FIRST(&sandbox->queues[queue]);
    return task && task->has_begun ? task : NULL;
}

/* Begins the first task of each queue, and returns whether any queue has one. */
static bool begin_tasks(struct sandbox *sandbox, const struct error *failure)
{
    bool has_tasks = false;
    for (enum task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        struct task *task = TAILQ_FIRST(&sandbox->queues[queue]);
        has_tasks |= task != NULL;
        if (task && !task->has_begun && (failure || may_begin(sandbox, task))) {
            task->has_begun = true;
            task->ops->begin(task->owner, failure ? NULL : sandbox->guest, failure);
        }
    }
    return has_tasks;
}

static void on_started(void *owner, const struct error *failure)
{
    struct sandbox *sandbox = owner;
    sandbox->state = failure ? SANDBOX_DEAD : SANDBOX_READY;
    if (failure)
        begin_tasks(sandbox, failure);
    advance_soon(sandbox);
}

/* Between runs there is no gate, so a request is refused. */
static int on_request(void *owner, struct channel *channel, struct error *err)
{
    struct task *run = active(owner, QUEUE_RUNS);
    if (run && run->ops->request)
        return run->ops->request(run->owner, channel, err);
    channel_close(channel, EPERM);
    return 0;
}

static int on_exited(void *owner, int exit_code, struct error *err)
{
    struct task *run = active(owner, QUEUE_RUNS);
    if (run && run->ops->exited)
        return run->ops->exited(run->owner, exit_code, err);
    return fail(err, 0, "it reported the exit of a program that was not running");
}

static void on_lost(void *owner, const char *reason)
{
    struct sandbox *sandbox = owner;
    sandbox->state = SANDBOX_DEAD;
    sandbox->has_variables = false;
    strings_free(&sandbox->notes);
    strings_add(&sandbox->notes,
                string_format("The sandbox was lost before this run: %s. It has been started "
                              "afresh, without its variables and its own files.",
                              reason));
    for (enum task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        struct task *task = active(sandbox, queue);
        if (task && task->ops->lost)
            task->ops->lost(task->owner, reason);
    }
    advance_soon(sandbox);
}

static void start_guest(struct sandbox *sandbox)
{
    static const struct guest_client client = {on_started, on_request, on_exited, on_lost};
    struct error err;
    sandbox->guest =
        guest_open(sandbox->engine, &sandbox->options, sandbox->warm_mode, &client, sandbox, &err);
    if (sandbox->guest)
        sandbox->state = SANDBOX_CHANGING;
    else
        begin_tasks(sandbox, &err);
}

static void on_removed(void *owner)
{
    struct sandbox *sandbox = owner;
    sandbox->state = SANDBOX_EMPTY;
    advance_soon(sandbox);
}

static void sandbox_free(struct sandbox *sandbox)
{
    if (sandbox->closed)
        sandbox->closed(sandbox->owner);
    defer_cancel(&sandbox->advance);
    options_free(&sandbox->options);
    strings_free(&sandbox->notes);
    buffer_free(&sandbox->conversation);
    buffer_free(&sandbox->last_effects);
    free(sandbox);
}

static void advance(void *owner)
{
    static const struct error closed = {ERROR_SANDBOX, "the sandbox is closed"};
    struct sandbox *sandbox = owner;
    bool has_tasks = begin_tasks(sandbox, sandbox->is_closing ? &closed : NULL);
    bool is_over = sandbox->is_closing && !has_tasks;
    bool is_idle = !active(sandbox, QUEUE_RUNS) && !active(sandbox, QUEUE_FILES);
    if ((sandbox->state == SANDBOX_DEAD && is_idle) ||
        (sandbox->state == SANDBOX_READY && is_over)) {
        sandbox->state = SANDBOX_CHANGING;
        guest_close(sandbox->guest, on_removed);
    } else if (sandbox->state == SANDBOX_EMPTY && is_over) {
        sandbox_free(sandbox);
    } else if (sandbox->state == SANDBOX_EMPTY && has_tasks && is_idle && !sandbox->is_closing) {
        start_guest(sandbox);
    }
}

struct sandbox *sandbox_new(struct engine *engine, struct options *options, bool is_persistent)
{
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    options_finish(options);
    sandbox->engine = engine;
    sandbox->options = *options;
    sandbox->is_persistent = is_persistent;
    sandbox->warm_mode = is_persistent ? WARM_FOR_TURNS : WARM_FOR_COMMAND;
    *options = (struct options){0};
    for (enum task_queue queue = 0; queue < QUEUE_COUNT; queue++)
        TAILQ_INIT(&sandbox->queues[queue]);
    return sandbox;
}

void sandbox_submit(struct sandbox *sandbox, enum task_queue queue, struct task *task)
{
    task->queue = queue;
    TAILQ_INSERT_TAIL(&sandbox->queues[queue], task, link);
    advance_soon(sandbox);
}

void sandbox_done(struct sandbox *sandbox, struct task *task)
{
    TAILQ_REMOVE(&sandbox->queues[task->queue], task, link);
    advance_soon(sandbox);
}

static void cancel(struct task *task)
{
    if (task && task->ops->cancel)
        task->ops->cancel(task->owner);
}

void sandbox_interrupt(struct sandbox *sandbox)
{
    cancel(TAILQ_FIRST(&sandbox->queues[QUEUE_RUNS]));
}

void sandbox_discard(struct sandbox *sandbox)
{
    strings_free(&sandbox->notes);
    if (sandbox->state != SANDBOX_READY)
        return;
    sandbox->state = SANDBOX_DEAD;
    sandbox->has_variables = false;
    guest_kill(sandbox->guest);
    advance_soon(sandbox);
}

void sandbox_close(struct sandbox *sandbox, void (*closed)(void *owner), void *owner)
{
    sandbox->is_closing = true;
    sandbox->closed = closed;
    sandbox->owner = owner;
    for (enum task_queue queue = 0; queue < QUEUE_COUNT; queue++)
        cancel(active(sandbox, queue));
    advance_soon(sandbox);
}
