#include "sandbox/session.h"

#include "loop/timer.h"

#include <errno.h>
#include <stdlib.h>

static void advance(void *owner);

/* From a timer, so that a task is never begun or ended from within another's callback. */
static void advance_soon(struct session *session)
{
    timer_set(session->timer, 0, advance);
}

static struct task *active(const struct session *session, enum lane lane)
{
    struct task *task = TAILQ_FIRST(&session->lanes[lane]);
    return task && task->has_begun ? task : NULL;
}

/* Begins the first task of each lane, and returns whether any lane has one. */
static bool begin_tasks(struct session *session, const struct error *failure)
{
    bool has_tasks = false;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct task *task = TAILQ_FIRST(&session->lanes[lane]);
        has_tasks |= task != NULL;
        if (task && !task->has_begun && (failure || session->state == SESSION_READY)) {
            task->has_begun = true;
            task->ops->begin(task->owner, failure ? NULL : session->sandbox, failure);
        }
    }
    return has_tasks;
}

static void on_started(void *owner, const struct error *failure)
{
    struct session *session = owner;
    session->state = failure ? SESSION_DEAD : SESSION_READY;
    if (failure)
        begin_tasks(session, failure);
    advance_soon(session);
}

/* Between runs no gate stands, so a request is turned away. */
static int on_request(void *owner, struct channel *channel, struct error *err)
{
    struct task *run = active(owner, LANE_RUNS);
    if (run && run->ops->request)
        return run->ops->request(run->owner, channel, err);
    channel_close(channel, EPERM);
    return 0;
}

static int on_exited(void *owner, int exit_code, struct error *err)
{
    struct task *run = active(owner, LANE_RUNS);
    if (run && run->ops->exited)
        return run->ops->exited(run->owner, exit_code, err);
    return fail(err, 0, "it reported the exit of a program that was not running");
}

static void on_lost(void *owner, const char *reason)
{
    struct session *session = owner;
    session->state = SESSION_DEAD;
    session->has_variables = false;
    strings_free(&session->notes);
    strings_add(&session->notes,
                string_format("The sandbox was lost before this run: %s. It has been started "
                              "afresh, without its variables and its own files.",
                              reason));
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct task *task = active(session, lane);
        if (task && task->ops->lost)
            task->ops->lost(task->owner, reason);
    }
    advance_soon(session);
}

static void start_sandbox(struct session *session)
{
    static const struct sandbox_client client = {on_started, on_request, on_exited, on_lost};
    struct error err;
    session->sandbox =
        sandbox_open(session->engine, &session->options, session->purpose, &client, session, &err);
    if (session->sandbox)
        session->state = SESSION_CHANGING;
    else
        begin_tasks(session, &err);
}

static void on_removed(void *owner)
{
    struct session *session = owner;
    session->state = SESSION_EMPTY;
    advance_soon(session);
}

static void session_free(struct session *session)
{
    if (session->closed)
        session->closed(session->owner);
    timer_free(session->timer);
    options_free(&session->options);
    strings_free(&session->notes);
    buffer_free(&session->conversation);
    free(session);
}

static void advance(void *owner)
{
    static const struct error closed = {ERROR_SANDBOX, "the sandbox is closed"};
    struct session *session = owner;
    bool has_tasks = begin_tasks(session, session->is_closing ? &closed : NULL);
    bool is_over = session->is_closing && !has_tasks;
    bool is_idle = !active(session, LANE_RUNS) && !active(session, LANE_FILES);
    if ((session->state == SESSION_DEAD && is_idle) ||
        (session->state == SESSION_READY && is_over)) {
        session->state = SESSION_CHANGING;
        sandbox_close(session->sandbox, on_removed);
    } else if (session->state == SESSION_EMPTY && is_over) {
        session_free(session);
    } else if (session->state == SESSION_EMPTY && has_tasks && is_idle && !session->is_closing) {
        start_sandbox(session);
    }
}

struct session *session_new(struct engine *engine, struct options *options, bool is_lasting)
{
    struct session *session = memory_new(sizeof *session);
    options_finish(options);
    session->engine = engine;
    session->options = *options;
    session->is_lasting = is_lasting;
    session->purpose = is_lasting ? FOR_TURNS : FOR_COMMAND;
    session->timer = timer_new(&engine->loop, session);
    *options = (struct options){0};
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        TAILQ_INIT(&session->lanes[lane]);
    return session;
}

void session_submit(struct session *session, enum lane lane, struct task *task)
{
    task->lane = lane;
    TAILQ_INSERT_TAIL(&session->lanes[lane], task, others);
    advance_soon(session);
}

void session_done(struct session *session, struct task *task)
{
    TAILQ_REMOVE(&session->lanes[task->lane], task, others);
    advance_soon(session);
}

static void cancel(struct task *task)
{
    if (task && task->ops->cancel)
        task->ops->cancel(task->owner);
}

void session_interrupt(struct session *session)
{
    cancel(TAILQ_FIRST(&session->lanes[LANE_RUNS]));
}

void session_discard(struct session *session)
{
    strings_free(&session->notes);
    if (session->state != SESSION_READY)
        return;
    session->state = SESSION_DEAD;
    session->has_variables = false;
    sandbox_kill(session->sandbox);
    advance_soon(session);
}

void session_close(struct session *session, void (*closed)(void *owner), void *owner)
{
    session->is_closing = true;
    session->closed = closed;
    session->owner = owner;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        cancel(active(session, lane));
    advance_soon(session);
}
