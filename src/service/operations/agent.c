/* A question that is put to an agent, and what its callers need besides. */
#include "service/operations/handlers.h"

#include "agent/agent.h"
#include "agent/reply.h"

#include <stdlib.h>

#define TEXT_BYTES_MAX (64 * MIB)

struct agent_operation {
    struct operation *operation;
    struct agent_settings settings;
    struct agent *agent;
};

static int prepare(void *owner, struct options *options, struct gate_settings *gate,
                   struct error *err)
{
    struct operation *operation = ((struct agent_operation *)owner)->operation;
    return params_read_options(operation, options, err) < 0
               ? -1
               : params_read_gate(operation, gate, err);
}

static int read_settings(struct agent_operation *state, struct error *err)
{
    const struct operation *operation = state->operation;
    if (operation_flag(operation, "own_model"))
        state->settings.model =
            (struct tool){.provider = operation->sink->client, .context = operation->context};
    return agent_settings_read(&state->settings, operation_param(operation, "agent"),
                               operation_param(operation, "environ"), err);
}

static int read_text(const struct operation *operation, const char *what, struct buffer *room,
                     struct span *text, struct error *err)
{
    *text = operation_bytes(operation, operation_param(operation, "text"), room);
    if (text->length <= TEXT_BYTES_MAX)
        return 0;
    return fail_config(err, 0, "%s is over the limit of %zu bytes", what, TEXT_BYTES_MAX);
}

static void notify(void *owner, const char *name, json_t *value, const struct result *result)
{
    operation_notify(((struct agent_operation *)owner)->operation, name,
                     (struct outcome){.value = value, .result = result});
}

static void on_asking(void *owner, uint64_t turn)
{
    notify(owner, "asking", json_pack("{sI}", "turn", (json_int_t)turn), NULL);
}

static void on_retrying(void *owner, const char *why, uint64_t delay_ms)
{
    notify(owner, "retrying",
           json_pack("{so sI}", "reason", value_from_text(span_of(why)), "delay_ms",
                     (json_int_t)delay_ms),
           NULL);
}

static void on_running(void *owner, struct span code)
{
    notify(owner, "running", json_pack("{so}", "code", value_from_text(code)), NULL);
}

static void on_stepped(void *owner, json_t *step, const struct result *result)
{
    notify(owner, "step", json_pack("{sO}", "step", step), result);
}

static void state_free(struct agent_operation *state)
{
    agent_settings_free(&state->settings);
    free(state);
}

static void on_finished(void *owner, json_t *answer, const struct error *failure)
{
    struct agent_operation *state = owner;
    scoped_json value = json_pack("{sO*}", "answer", answer);
    operation_finish(state->operation, (struct outcome){failure, .value = value});
    state_free(state);
}

static void cancel(struct operation *operation, int signal_number)
{
    agent_cancel(((struct agent_operation *)operation->state)->agent, signal_number);
}

int agent_ask(struct operation *operation, struct error *err)
{
    static const struct agent_client client = {prepare, on_asking, on_running, on_stepped,
                                               on_finished};
    static const struct operation_controls controls = {.cancel = cancel};
    struct agent_operation *state = operation->state = memory_new(sizeof *state);
    scoped(journal_free) struct journal journal = {0};
    scoped_buffer room = {0};
    struct span question;
    state->operation = operation;
    operation->controls = &controls;
    if (read_text(operation, "the question", &room, &question, err) == 0 &&
        read_settings(state, err) == 0 && params_read_journal(operation, &journal, err) == 0) {
        state->settings.endpoint.retrying = on_retrying;
        state->settings.endpoint.owner = state;
        state->agent = agent_start(&operation->service->engine, &state->settings,
                                   operation_param(operation, "history"), question, &journal,
                                   &client, state, err);
    }
    if (state->agent)
        return 0;
    state_free(state);
    return -1;
}

int agent_check(struct operation *operation, struct error *err)
{
    struct agent_operation state = {.operation = operation};
    scoped(options_free) struct options options;
    scoped(gate_settings_free) struct gate_settings gate;
    options_init(&options);
    gate_settings_init(&gate);
    bool is_valid = read_settings(&state, err) == 0 && prepare(&state, &options, &gate, err) == 0;
    agent_settings_free(&state.settings);
    return is_valid ? operation_answer(operation, NULL) : -1;
}

/* Turns the journal of a question that was interrupted into the effects that its conversation
 * carries on. */
int agent_carry(struct operation *operation, struct error *err)
{
    scoped(journal_free) struct journal journal = {0};
    scoped_buffer saved = {0};
    if (params_read_journal(operation, &journal, err) < 0)
        return -1;
    journal.listener = NULL;
    journal_end_question(&journal, false);
    journal_save(&journal, &saved);
    return operation_answer(operation,
                            json_pack("{so}", "effects", value_from_bytes(buffer_span(&saved))));
}

/* The blocks of code in a model's reply. */
int agent_extract(struct operation *operation, struct error *err)
{
    scoped_buffer room = {0};
    struct span reply;
    if (read_text(operation, "the reply", &room, &reply, err) < 0)
        return -1;
    scoped_blocks blocks = reply_blocks(reply);
    json_t *list = json_array();
    for (size_t i = 0; i < blocks.count; i++) {
        const struct block *block = &blocks.items[i];
        json_array_append_new(list, json_pack("{ss so sb}", "language", block->language->names[0],
                                              "code", value_from_text(buffer_span(&block->code)),
                                              "closed", block->is_closed));
    }
    return operation_answer(operation, json_pack("{so}", "blocks", list));
}
