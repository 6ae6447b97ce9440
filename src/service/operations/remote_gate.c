/* The gate of a run whose sandbox is in another engine. The caller writes that run's queries here,
 * and takes each "verdict" back. gate/remote_gate.c is the other end. */
#include "service/operations/handlers.h"

#include "gate/gate.h"
#include "sandbox/options/writable_check.h"

#include <stdlib.h>

struct gate_query {
    LIST_ENTRY(gate_query) link;
    struct operation *operation;
    json_int_t id;
};

struct gate_operation {
    struct operation *operation;
    enum {
        UNOPENED,
        OPENING,
        OPEN,
        REFUSED,
        FINISHING
    } phase;
    struct id id;
    struct run_spec spec;
    struct options options;
    struct gate *gate;
    struct gate_query *opening;
    LIST_HEAD(, gate_query) queries;
    json_t *layers;
    struct deferred ending;
    char *status;
    int exit_code;
};

static struct gate_query *query_new(struct gate_operation *state, const json_t *fields)
{
    struct gate_query *query = memory_new(sizeof *query);
    query->operation = state->operation;
    query->id = json_integer_value(json_object_get(fields, "query"));
    LIST_INSERT_HEAD(&state->queries, query, link);
    return query;
}

static void answer(void *owner, struct reply reply)
{
    struct gate_query *query = owner;
    scoped_buffer line = {0};
    reply_add_first_line(reply, &line);
    json_t *value =
        json_pack("{sI so}", "query", query->id, "word", value_from_text(buffer_span(&line)));
    operation_notify(query->operation, "verdict",
                     (struct outcome){.value = value, .bytes = reply.body});
    LIST_REMOVE(query, link);
    free(query);
}

static void on_opened(void *owner, const struct error *failure)
{
    struct gate_operation *state = owner;
    const char *refusal = failure                                      ? "SandboxError"
                          : gate_findings(state->gate)->is_over_budget ? "BudgetExceeded"
                                                                       : NULL;
    state->phase = refusal ? REFUSED : OPEN;
    answer(state->opening,
           (struct reply){refusal, .body = span_of(failure ? failure->message : "")});
}

static void notify_state(const struct gate_operation *state, const char *word)
{
    operation_notify(state->operation, "state",
                     (struct outcome){.value = json_pack("{ss}", "word", word)});
}

static void on_waiting(void *owner, bool is_waiting)
{
    notify_state(owner, is_waiting ? "waiting" : "working");
}

static void on_unhealthy(void *owner)
{
    notify_state(owner, "unhealthy");
}

static void state_free(struct gate_operation *state)
{
    for (struct gate_query *each = LIST_FIRST(&state->queries), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        free(each);
    }
    if (state->gate)
        gate_free(state->gate);
    run_spec_free(&state->spec);
    options_free(&state->options);
    json_decref(state->layers);
    free(state->status);
    free(state);
}

static void on_finished(void *owner, const struct error *failure)
{
    struct gate_operation *state = owner;
    const struct gate_findings *findings = gate_findings(state->gate);
    scoped_buffer journal = {0};
    journal_save(&state->spec.journal, &journal);
    // clang-format off
    scoped_json value = json_pack("{ss so so so so?}",
        "run", state->id.text,
        "summary", gate_summarise(state->gate),
        "calls", call_list_json(&findings->call_list),
        "notes", value_from_names(&findings->notes),
        "unrecorded", failure ? value_from_text(span_of(failure->message)) : NULL);
    // clang-format on
    operation_finish(state->operation,
                     (struct outcome){.value = value, .bytes = buffer_span(&journal)});
    state_free(state);
}

static void record_end(void *owner)
{
    struct gate_operation *state = owner;
    gate_finish(state->gate, state->status, state->exit_code);
}

static void finish(struct gate_operation *state, const char *status, int exit_code)
{
    if (state->phase == FINISHING)
        return;
    state->phase = FINISHING;
    state->status = string_copy(status);
    state->exit_code = exit_code;
    gate_close(state->gate);
    defer(&state->operation->service->engine.loop, &state->ending, record_end, state);
}

static void cancel(struct operation *operation, int signal_number)
{
    finish(operation->state, "cancelled", 128 + signal_number);
}

static int ask_gate(struct gate_operation *state, const json_t *fields, struct span text,
                    struct error *err)
{
    const json_t *step = json_object_get(fields, "step");
    scoped_json body = value_parse(text, err);
    if (!body)
        return -1;
    if (value_is(step, "open") && state->phase == UNOPENED) {
        state->phase = OPENING;
        state->opening = query_new(state, fields);
        state->layers = json_incref(body);
        gate_open(state->gate, state->layers);
        return 0;
    }
    if (!value_is(step, "call") || state->phase != OPEN)
        return read_refuse(step, "a step that the gate can take now", err);
    scoped_validated_call validated =
        validate_call(&state->spec.gate, value_text(json_object_get(body, "tool")),
                      json_object_get(body, "args") ?: json_null());
    gate_call(state->gate, &validated, answer, query_new(state, fields));
    return 0;
}

/* What is wrong with a query goes into its verdict, since the program may have caused it. */
static int take_step(struct operation *operation, const json_t *fields, struct span bytes,
                     struct error *err)
{
    struct gate_operation *state = operation->state;
    if (value_is(json_object_get(fields, "step"), "finish"))
        finish(state, value_text(json_object_get(fields, "status")),
               (int)json_integer_value(json_object_get(fields, "exit_code")));
    else if (ask_gate(state, fields, bytes, err) < 0)
        answer(query_new(state, fields),
               (struct reply){"ToolError", .body = span_of(err->message)});
    return 0;
}

int remote_gate_begin(struct operation *operation, struct error *err)
{
    static const struct operation_controls controls = {.cancel = cancel, .write = take_step};
    static const struct gate_client client = {on_opened, on_waiting, on_unhealthy, on_finished,
                                              NULL};
    struct gate_operation *state = operation->state = memory_new(sizeof *state);
    struct run_spec *spec = &state->spec;
    state->operation = operation;
    state->id = id_new("run");
    run_spec_init(spec);
    options_init(&state->options);
    /* The other engine may share this one's files, so its mounts must not expose the gate's. */
    if (params_read_run(operation, spec, err) < 0 ||
        params_read_options(operation, &state->options, err) < 0 ||
        writable_check(&spec->gate, &state->options.spec, err) < 0) {
        state_free(state);
        return -1;
    }
    operation->controls = &controls;
    state->gate = run_spec_new_gate(spec, &operation->service->engine, state->id.text,
                                    state->options.labels, &client, state);
    return 0;
}
