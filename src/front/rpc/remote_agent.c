/* A question that an SDK put to an agent. Its calls and its steps go back as events. */
#include "agent/agent.h"
#include "agent/reply.h"
#include "front/rpc/caller.h"
#include "front/rpc/request.h"
#include "json/read.h"

struct remote_agent {
    struct caller caller;
    json_t *request; /* the fields that a run has too */
    struct agent_settings settings;
    struct agent *agent;
};

static int prepare(void *owner, struct options *options, struct gate_settings *gate,
                   struct error *err)
{
    struct remote_agent *remote = owner;
    if (request_read_gate(remote->request, &caller_provider, remote, gate, err) < 0)
        return -1;
    return request_read_options(remote->request, options, err);
}

static int read_request(struct remote_agent *remote, json_t *header, struct error *err)
{
    static const struct {
        const char *key;
        enum value_type type;
    } own[] = {{"agent", VALUE_OBJECT}, {"own_model", VALUE_BOOLEAN}, {"history", VALUE_ARRAY}};
    remote->request = json_copy(header);
    for (size_t i = 0; i < COUNT(own); i++) {
        if (read_member_type(header, own[i].key, own[i].type, err) < 0)
            return -1;
        json_object_del(remote->request, own[i].key);
    }
    if (json_is_true(json_object_get(header, "own_model")))
        remote->settings.model = (struct tool){.provider = &caller_provider, .context = remote};
    return agent_settings_read(&remote->settings, json_object_get(header, "agent"),
                               value_member(header, "environ"), err);
}

static void release(struct remote_agent *remote)
{
    json_decref(remote->request);
    agent_settings_free(&remote->settings);
}

int remote_check_agent(struct peer *peer, struct message *message, struct error *err)
{
    scoped(release) struct remote_agent remote = {0};
    scoped(options_free) struct options options;
    scoped(gate_settings_free) struct gate_settings gate;
    options_init(&options);
    gate_settings_init(&gate);
    if (read_request(&remote, message->header, err) < 0 ||
        prepare(&remote, &options, &gate, err) < 0)
        return -1;
    peer_send_done(peer, message, NULL);
    return 0;
}

static void on_stepped(void *exchange, json_t *step, const struct result *result)
{
    if (result)
        caller_send_result(exchange, "step", step, result);
    else
        exchange_send(exchange, "step", json_pack("{sO}", "step", step), NULL, 0);
}

static void on_finished(void *exchange, json_t *answer, const struct error *failure)
{
    if (answer)
        exchange_send(exchange, "done", json_pack("{sO}", "answer", answer), NULL, 0);
    else
        exchange_send_error(exchange, failure, 0);
    release(exchange);
    exchange_end(exchange);
}

static void cancel(struct exchange *exchange, int signal_number)
{
    agent_cancel(((struct remote_agent *)exchange)->agent, signal_number);
}

static int check_size(uint64_t size, const char *what, struct error *err)
{
    if (size <= MESSAGE_LINE_MAX)
        return 0;
    return fail_config(err, 0, "%s is over the limit of %zu bytes", what, MESSAGE_LINE_MAX);
}

/* The blobs are the question, and the journal to resume. */
static struct agent *start(struct remote_agent *remote, struct message *message, struct error *err)
{
    static const struct agent_client client = {
        .prepare = prepare, .stepped = on_stepped, .finished = on_finished};
    const json_t *header = message->header;
    uint64_t size =
        (uint64_t)json_integer_value(json_array_get(json_object_get(header, "blobs"), 0));
    if (check_size(size, "the question", err) < 0 || read_request(remote, message->header, err) < 0)
        return NULL;
    if (message->size > MESSAGE_BLOBS_MAX) {
        error_set(err, ERROR_CONFIG, 0, "resume: its journal is too large");
        return NULL;
    }
    struct span question = message_take_blob(message, 0);
    scoped(journal_free) struct journal journal = {0};
    if (request_read_journal(header, message->blobs, remote, &journal, err) < 0)
        return NULL;
    return agent_start(remote->caller.exchange.peer->engine, &remote->settings,
                       json_object_get(header, "history"), question, &journal, &client, remote,
                       err);
}

int remote_ask(struct peer *peer, struct message *message, struct error *err)
{
    static const struct exchange_ops ops = {.cancel = cancel, .reply = caller_reply};
    struct remote_agent *remote = exchange_new(peer, message, &ops, sizeof *remote);
    remote->agent = start(remote, message, err);
    if (remote->agent)
        return 0;
    release(remote);
    exchange_end(&remote->caller.exchange);
    return -1;
}

int remote_extract(struct peer *peer, struct message *message, struct error *err)
{
    if (check_size(message->size, "the reply", err) < 0)
        return -1;
    scoped_blocks blocks = reply_blocks(message->blobs);
    json_t *list = json_array();
    for (size_t i = 0; i < blocks.count; i++) {
        const struct block *block = &blocks.items[i];
        json_array_append_new(list, json_pack("{ss so sb}", "language", block->language->names[0],
                                              "code", value_from_text(buffer_span(&block->code)),
                                              "closed", block->is_closed));
    }
    peer_send_done(peer, message, json_pack("{so}", "blocks", list));
    return 0;
}

/* The blob is the journal of a question that was interrupted. */
int remote_carry(struct peer *peer, struct message *message, struct error *err)
{
    scoped(journal_free) struct journal journal = {0};
    if (message->size > MESSAGE_BLOBS_MAX)
        return fail_config(err, 0, "the journal is too large");
    if (journal_load(&journal, message->blobs, err) < 0)
        return -1;
    journal_end_question(&journal, false);
    scoped_buffer saved = {0};
    journal_save(&journal, &saved);
    peer_send_done(peer, message,
                   json_pack("{so}", "effects", value_from_bytes(buffer_span(&saved))));
    return 0;
}
