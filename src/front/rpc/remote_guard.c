/* The gate of a run whose sandbox is in another engine. The SDK carries that run's questions here
 * as "data", and takes each "verdict" back. See docs/reference/ray.md. */
#include "front/rpc/caller.h"
#include "front/rpc/request.h"
#include "gate/gate.h"
#include "loop/timer.h"
#include "sandbox/options/writable_check.h"
#include "json/read.h"

#include <stdlib.h>

struct question {
    LIST_ENTRY(question) siblings;
    struct guard *guard;
    json_int_t ticket;
};

struct guard {
    struct caller caller;
    enum {
        UNOPENED,
        OPENING,
        OPEN,
        SHUT,
        FINISHING
    } phase;
    struct id id;
    struct run_spec spec;
    struct options options;
    struct gate *gate;
    struct question *opening;
    LIST_HEAD(, question) questions;
    json_t *layers;
    struct timer *ending;
    char *status;
    int exit_code;
};

static struct question *question_new(struct guard *guard, const struct message *message)
{
    struct question *question = memory_new(sizeof *question);
    question->guard = guard;
    question->ticket = json_integer_value(json_object_get(message->header, "ticket"));
    LIST_INSERT_HEAD(&guard->questions, question, siblings);
    return question;
}

static void answer(void *owner, struct reply reply)
{
    struct question *question = owner;
    scoped_buffer line = {0};
    reply_add_first_line(reply, &line);
    exchange_send(&question->guard->caller.exchange, "verdict",
                  json_pack("{sI so}", "ticket", question->ticket, "word",
                            value_from_text(buffer_span(&line))),
                  &reply.body, 1);
    LIST_REMOVE(question, siblings);
    free(question);
}

static void on_opened(void *owner, const struct error *failure)
{
    struct guard *guard = owner;
    const char *refusal = failure                                      ? "SandboxError"
                          : gate_findings(guard->gate)->is_over_budget ? "BudgetExceeded"
                                                                       : NULL;
    guard->phase = refusal ? SHUT : OPEN;
    answer(guard->opening,
           (struct reply){refusal, .body = span_of(failure ? failure->message : "")});
}

static void tell(struct guard *guard, const char *word)
{
    exchange_send(&guard->caller.exchange, "news", json_pack("{ss}", "word", word), NULL, 0);
}

static void on_waiting(void *guard, bool is_waiting)
{
    tell(guard, is_waiting ? "waiting" : "working");
}

static void on_unhealthy(void *guard)
{
    tell(guard, "unhealthy");
}

static void guard_free(struct guard *guard)
{
    for (struct question *each = LIST_FIRST(&guard->questions), *next; each; each = next) {
        next = LIST_NEXT(each, siblings);
        free(each);
    }
    if (guard->gate)
        gate_free(guard->gate);
    run_spec_free(&guard->spec);
    options_free(&guard->options);
    json_decref(guard->layers);
    timer_free(guard->ending);
    free(guard->status);
    exchange_end(&guard->caller.exchange);
}

static void on_finished(void *owner, const struct error *failure)
{
    struct guard *guard = owner;
    const struct gate_findings *findings = gate_findings(guard->gate);
    scoped_buffer journal = {0};
    journal_save(&guard->spec.journal, &journal);
    json_t *fields = json_pack(
        "{ss so so so so?}", "run", guard->id.text, "summary", gate_summarise(guard->gate), "calls",
        call_list_json(&findings->call_list), "notes", value_from_names(&findings->notes),
        "unrecorded", failure ? value_from_text(span_of(failure->message)) : NULL);
    exchange_send(&guard->caller.exchange, "done", fields, (struct span[]){buffer_span(&journal)},
                  1);
    guard_free(guard);
}

static void record_end(void *owner)
{
    struct guard *guard = owner;
    gate_finish(guard->gate, guard->status, guard->exit_code);
}

/* The rest is done from a timer, since an exchange must outlast its own `cancel`. */
static void finish(struct guard *guard, const char *status, int exit_code)
{
    if (guard->phase == FINISHING)
        return;
    guard->phase = FINISHING;
    guard->status = string_copy(status);
    guard->exit_code = exit_code;
    gate_close(guard->gate);
    timer_set(guard->ending, 0, record_end);
}

static void cancel(struct exchange *exchange, int signal_number)
{
    finish((struct guard *)exchange, "cancelled", 128 + signal_number);
}

static int ask_gate(struct guard *guard, const struct message *message, struct error *err)
{
    const json_t *step = json_object_get(message->header, "step");
    scoped_json body = value_parse(message->blobs, err);
    if (!body)
        return -1;
    if (value_is(step, "open") && guard->phase == UNOPENED) {
        guard->phase = OPENING;
        guard->opening = question_new(guard, message);
        guard->layers = json_incref(body);
        gate_open(guard->gate, guard->layers);
        return 0;
    }
    if (!value_is(step, "call") || guard->phase != OPEN)
        return read_refuse(step, "a step that the gate can take now", err);
    scoped_validated_call validated =
        validate_call(&guard->spec.gate, value_text(json_object_get(body, "tool")),
                      json_object_get(body, "args") ?: json_null());
    gate_call(guard->gate, &validated, answer, question_new(guard, message));
    return 0;
}

/* What is wrong with a question goes into its verdict, since the program may have caused it. */
static int take_step(struct exchange *exchange, struct message *message, struct error *err)
{
    struct guard *guard = (struct guard *)exchange;
    const json_t *header = message->header;
    if (value_is(json_object_get(header, "step"), "finish"))
        finish(guard, value_text(json_object_get(header, "status")),
               (int)json_integer_value(json_object_get(header, "exit_code")));
    else if (ask_gate(guard, message, err) < 0)
        answer(question_new(guard, message),
               (struct reply){"ToolError", .body = span_of(err->message)});
    return 0;
}

/* The other engine may share this one's files, so its mounts must not expose the gate's. */
static int read_request(struct guard *guard, struct message *message, struct error *err)
{
    struct run_spec *spec = &guard->spec;
    if (request_read_gate(message->header, &caller_provider, guard, &spec->gate, err) < 0 ||
        request_read_job(message, guard, spec, err) < 0 ||
        request_read_options(message->header, &guard->options, err) < 0)
        return -1;
    return writable_check(&spec->gate, &guard->options.spec, err);
}

int remote_guard(struct peer *peer, struct message *message, struct error *err)
{
    static const struct exchange_ops ops = {
        .cancel = cancel, .reply = caller_reply, .data = take_step};
    static const struct gate_client client = {on_opened, on_waiting, on_unhealthy, on_finished,
                                              NULL};
    struct guard *guard = exchange_new(peer, message, &ops, sizeof *guard);
    struct run_spec *spec = &guard->spec;
    guard->ending = timer_new(&peer->engine->loop, guard);
    run_spec_init(spec);
    options_init(&guard->options);
    if (read_request(guard, message, err) < 0) {
        guard_free(guard);
        return -1;
    }
    guard->id = id_new("run");
    struct run_info subject = {
        .run = guard->id.text,
        .language = spec->language ? spec->language->names[0] : NULL,
        .code = run_spec_code(spec),
        .argv = &spec->argv,
        .labels = guard->options.labels,
    };
    guard->gate =
        gate_new(&peer->engine->reader, &spec->gate, &spec->journal, subject, &client, guard);
    return 0;
}
