#include "front/mcp/tool_call.h"

#include "base/text.h"
#include "front/mcp/blocks.h"
#include "front/mcp/elicitation.h"
#include "front/mcp/tool_table.h"
#include "mcp/protocol.h"
#include "json/read.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALLS_MAX 256
#define ARGUMENT_BYTES_MAX (256 * MIB)
#define UNCLAIMED_MAX 16
#define STATE_BYTES 24
#define PROGRESS_BYTES 200
#define FIRST_TICK_MS 200
#define TICK_MS 1000
/* Many clients give up on a call after a minute. */
#define TIMEOUT_MS 50000
/* No client gives up on an answer this soon. */
#define PROMPT_MS 5000
/* How long a call waits behind one whose question the client may have dropped. */
#define BLOCKED_MS 30000

const struct owner_policy mcp_user_policy = {"mcp",
                                             "MCP",
                                             TIMEOUT_MS,
                                             .names_sandboxes = true,
                                             .opens_on_first_use = true,
                                             .remembers_runs = true};
const struct owner_policy mcp_stateless_policy = {"mcp",
                                                  "MCP",
                                                  TIMEOUT_MS,
                                                  .names_sandboxes = true,
                                                  .opens_on_first_use = true,
                                                  .remembers_runs = true,
                                                  .is_temporary = true,
                                                  .is_shared = true};

static struct service *service_of(const struct mcp_call *call)
{
    return call->session->owner->service;
}

static void defer_next(struct mcp_call *call, void (*step)(void *owner))
{
    defer(&service_of(call)->engine.loop, &call->next, step, call);
}

const char *mcp_call_text(const struct mcp_call *call, const char *key)
{
    return value_text(json_object_get(call->args, key));
}

/* The call whose turn it is in this one's sandbox, or NULL. */
static struct mcp_call *first_in_turn(const struct mcp_call *call)
{
    struct mcp_call *each;
    TAILQ_FOREACH (each, &call->session->calls, link) {
        if (each->tool->takes_turns && each->phase != CALL_FINISHED &&
            strcmp(mcp_call_text(each, "sandbox_id"), mcp_call_text(call, "sandbox_id")) == 0)
            break;
    }
    return each;
}

/* Ending */

static void free_if_closed(struct mcp_session *session)
{
    if (!session->is_closing || !TAILQ_EMPTY(&session->calls))
        return;
    owner_release(session->owner);
    free(session);
}

static void call_free(void *owner)
{
    struct mcp_call *call = owner;
    TAILQ_REMOVE(&call->session->calls, call, link);
    free_if_closed(call->session);
    timer_free(call->ticker);
    defer_cancel(&call->elicit);
    json_decref(call->args);
    json_decref(call->result);
    buffer_free(&call->content);
    free(call->progress);
    free(call->state);
    free(call->delivery);
    free(call);
}

static struct jsonrpc_request *detach(struct mcp_call *call)
{
    struct jsonrpc_request *request = call->request;
    call->request = NULL;
    timer_stop(call->ticker);
    return request;
}

/* Notes go in a block of their own, so that a file's text stays exact. */
static void deliver(struct mcp_call *call)
{
    struct owner *owner = call->session->owner;
    scoped_buffer notes = {0};
    if (call->opened_sandbox && mcp_call_text(call, "sandbox_id")[0])
        buffer_add_text(&notes, "note: No sandbox had that sandbox_id, so this is a new one.\n");
    if (!owner->policy->is_shared)
        run_store_deliver(&owner->runs, call->run.text, call->delivery,
                          service_now_ms(owner->service) - call->asked_at_ms < PROMPT_MS, &notes);
    if (notes.length)
        json_array_append_new(json_object_get(call->result, "content"),
                              block_of_text(buffer_span(&notes)));
    jsonrpc_answer(detach(call), json_incref(call->result));
    defer_next(call, call_free);
}

static void cancel(struct mcp_call *call)
{
    if (call->is_cancelled)
        return;
    call->is_cancelled = true;
    elicitation_retract_all(call);
    string_replace(&call->state, NULL);
    if (call->request)
        jsonrpc_drop(detach(call));
    if (call->phase == CALL_WAITING)
        mcp_call_finish(call, json_array(), true);
    else if (call->phase == CALL_WORKING)
        operation_cancel(call->operation, SIGINT);
    else
        defer_next(call, call_free);
}

/* Only so many results wait for a client that may never come back. The run store still has them. */
static void drop_unclaimed(struct mcp_session *session)
{
    size_t count = 0;
    struct mcp_call *each;
    TAILQ_FOREACH (each, &session->calls, link)
        count += each->state && each->result;
    TAILQ_FOREACH (each, &session->calls, link) {
        if (each->state && each->result && count-- > UNCLAIMED_MAX)
            cancel(each);
    }
}

static void begin(void *owner);

void mcp_call_finish(struct mcp_call *call, json_t *content, bool is_error)
{
    call->phase = CALL_FINISHED;
    admission_leave(service_of(call), &call->slot);
    call->result = json_pack("{so sb}", "content", content, "isError", is_error);
    struct mcp_call *next = call->tool->takes_turns ? first_in_turn(call) : NULL;
    if (next && next->phase == CALL_WAITING)
        defer_next(next, begin);
    if (call->request)
        deliver(call);
    else if (call->is_cancelled)
        defer_next(call, call_free);
    else
        drop_unclaimed(call->session);
}

void mcp_call_say(struct mcp_call *call, struct span text)
{
    mcp_call_finish(call, json_pack("[o]", block_of_text(text)), false);
}

void mcp_call_fail(struct mcp_call *call, const char *message)
{
    mcp_call_finish(call, json_pack("[o]", block_of_text(span_of(message))), true);
}

void mcp_call_withdraw(struct mcp_connection *connection, const json_t *id)
{
    struct jsonrpc_request *request = jsonrpc_find(connection, id);
    if (request) {
        cancel(request->call);
        return;
    }
    scoped_string delivery = jsonrpc_delivery_id(connection, id);
    struct mcp_call *each;
    run_store_undeliver(&connection->session->owner->runs, delivery);
    TAILQ_FOREACH (each, &connection->session->calls, link) {
        if (each->state && strcmp(each->delivery, delivery) == 0)
            cancel(each);
    }
}

struct mcp_session *mcp_session_new(struct owner *owner)
{
    struct mcp_session *session = memory_new(sizeof *session);
    session->owner = owner;
    TAILQ_INIT(&session->calls);
    return session;
}

void mcp_session_close(struct mcp_session *session)
{
    struct mcp_call *each;
    TAILQ_FOREACH (each, &session->calls, link)
        cancel(each);
    session->is_closing = true;
    free_if_closed(session);
}

/* Working */

static void on_finished(void *context, const struct outcome *outcome)
{
    struct mcp_call *call = context;
    call->opened_sandbox |= outcome->opened_sandbox;
    if (outcome->failure || call->is_cancelled)
        mcp_call_fail(call, outcome->failure ? outcome->failure->message : "");
    else
        call->then(call, outcome);
}

/* The last line that a program printed is its progress. */
static void on_output(void *context, int stream, struct span bytes)
{
    struct mcp_call *call = context;
    struct span line = {0}, next;
    while (span_split(&bytes, '\n', &next))
        line = next.length ? next : line;
    line = span_take(bytes.length ? &bytes : &line, PROGRESS_BYTES);
    line.length = text_whole_length(line);
    if (line.length)
        string_replace(&call->progress, span_copy(line));
    operation_acknowledge_all(call->operation);
}

static void on_started(void *context, const char *run)
{
    struct mcp_call *call = context;
    snprintf(call->run.text, sizeof call->run.text, "%s", run);
}

static void prepare_gate(void *call, struct gate_settings *gate)
{
    if (!gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "mcp-client", &elicitation_provider,
                                   call);
}

static bool is_abandoned(void *context)
{
    const struct jsonrpc_request *request = ((struct mcp_call *)context)->request;
    const struct mcp_connection *connection = request ? request->connection : NULL;
    return connection && connection->transport->is_abandoned &&
           connection->transport->is_abandoned(connection->context);
}

void mcp_call_service(struct mcp_call *call, const char *operation, json_t *params,
                      mcp_continuation *then)
{
    static const struct sink sink = {on_finished, on_output, .started = on_started,
                                     .prepare_gate = prepare_gate, .is_abandoned = is_abandoned};
    struct owner *owner = call->session->owner;
    const struct service_request request = {
        .operation = operation,
        .target = owner->policy->is_temporary ? NULL : mcp_call_text(call, "sandbox_id"),
        .params = params,
        .blobs = (struct span[]){buffer_span(&call->content)},
        .blob_count = strcmp(operation, "write") == 0,
        .is_repeat = call->is_repeat,
        .sink = &sink,
        .context = call,
        .slot = &call->slot,
    };
    call->then = then;
    call->operation = service_call(owner->service, (struct principal){RIGHT_RUN, owner}, &request);
    json_decref(params);
}

static void begin(void *owner)
{
    struct mcp_call *call = owner;
    call->phase = CALL_WORKING;
    string_replace(&call->progress, string_copy("running"));
    call->tool->begin(call);
}

static bool is_blocked(const struct mcp_call *call)
{
    return call->phase == CALL_WAITING && call->tool->takes_turns && first_in_turn(call)->state &&
           service_now_ms(service_of(call)) - call->asked_at_ms >= BLOCKED_MS;
}

static void tick(void *owner)
{
    struct mcp_call *call = owner;
    const struct jsonrpc_request *request = call->request;
    const char *text = TAILQ_EMPTY(&call->elicitations) ? call->progress : "waiting for approval";
    timer_set(call->ticker, TICK_MS, tick);
    if (is_blocked(call))
        mcp_call_fail(call, "This was not run: an earlier program in the sandbox is waiting for "
                            "the user's approval. Try later, or give another sandbox_id.");
    else if (request->progress_token)
        jsonrpc_send(request,
                     mcp_request(NULL, "notifications/progress",
                                 json_pack("{sO sI so}", "progressToken", request->progress_token,
                                           "progress", (json_int_t)++call->ticks, "message",
                                           value_from_text(span_of(text)))));
}

void mcp_call_park(struct mcp_call *call, json_t *requests)
{
    char random[STATE_BYTES];
    randombytes_buf(random, sizeof random);
    json_t *state = value_from_bytes((struct span){random, sizeof random});
    call->state = string_copy(json_string_value(state));
    jsonrpc_answer(detach(call), json_pack("{ss so so}", "resultType", "input_required",
                                           "inputRequests", requests, "requestState", state));
}

/* Arriving */

static void attach(struct mcp_call *call, struct jsonrpc_request *request)
{
    call->request = request;
    request->call = call;
    call->asked_at_ms = service_now_ms(service_of(call));
    string_replace(&call->state, NULL);
    string_replace(&call->delivery, jsonrpc_delivery_id(request->connection, request->id));
    timer_set(call->ticker, FIRST_TICK_MS, tick);
}

static int admit(struct mcp_call *call, struct error *err)
{
    size_t count = 0, bytes = 0;
    const struct mcp_call *other;
    TAILQ_FOREACH (other, &call->session->calls, link) {
        count += other->phase != CALL_FINISHED;
        bytes += other->bytes;
        call->is_repeat |= other != call && other->phase != CALL_FINISHED &&
                           digest_equals(other->digest, call->digest);
    }
    if (count > CALLS_MAX || bytes > ARGUMENT_BYTES_MAX)
        return fail(err, 0,
                    "too many calls are under way; send this one again when some have ended");
    return tool_table_check(call->tool, call->args, err);
}

/* Begins it, or has it wait for the earlier calls of its sandbox. */
static int schedule(struct mcp_call *call, struct error *err)
{
    const struct mcp_connection *connection = call->request->connection;
    struct queue_slot *slot =
        connection->transport->slot ? connection->transport->slot(connection->context) : NULL;
    if (call->tool->takes_turns && first_in_turn(call) != call)
        return admission_try_pause(service_of(call), slot ? &call->slot : NULL, WAIT_SANDBOX, err);
    if (slot)
        admission_transfer(slot, &call->slot);
    defer_next(call, begin);
    return 0;
}

static void start(struct jsonrpc_request *request, const struct mcp_call *model)
{
    struct mcp_call *call = memory_new(sizeof *call);
    struct error err;
    *call = *model;
    json_incref(call->args);
    call->progress = string_copy("waiting for an earlier call");
    call->ticker = timer_new(&service_of(call)->engine.loop, call);
    TAILQ_INIT(&call->elicitations);
    TAILQ_INSERT_TAIL(&call->session->calls, call, link);
    attach(call, request);
    if (admit(call, &err) < 0 || schedule(call, &err) < 0)
        mcp_call_fail(call, err.message);
}

/* A state is kept here, and so cannot be forged; it fits only the call that it was given for; and
 * attaching spends it. With no state, the same call takes over one that is still asking. */
static struct mcp_call *find_parked(const struct mcp_call *model, const json_t *state)
{
    const char *given = value_text(state);
    struct mcp_call *each;
    TAILQ_FOREACH (each, &model->session->calls, link) {
        if (!each->state || !digest_equals(each->digest, model->digest))
            continue;
        if (state ? strlen(given) == strlen(each->state) &&
                        sodium_memcmp(given, each->state, strlen(given)) == 0
                  : !each->result)
            break;
    }
    return each;
}

/* Models often send null for an argument that they mean to leave out. */
static json_t *without_nulls(json_t *given)
{
    json_t *args = json_object(), *value;
    const char *key;
    json_object_foreach (given, key, value) {
        if (!json_is_null(value))
            json_object_set(args, key, value);
    }
    return args;
}

int mcp_call_accept(struct jsonrpc_request *request, const struct mcp_tool *tool, json_t *params,
                    struct error *err)
{
    const json_t *state = value_member(params, "requestState");
    if (read_member_type(params, "arguments", VALUE_OBJECT, err) < 0 ||
        read_member_type(params, "inputResponses", VALUE_OBJECT, err) < 0)
        return -1;
    scoped_json args = without_nulls(json_object_get(params, "arguments"));
    scoped_buffer text = {0};
    buffer_add_text(&text, tool->name);
    canonical_add(args, &text);
    struct mcp_call model = {request->connection->session, tool, args,
                             .digest = digest_of(buffer_span(&text)), .bytes = text.length};
    struct mcp_call *parked = find_parked(&model, state);
    if (!parked && state)
        return fail_config(err, 0, "the requestState is not this call's, or has been used");
    if (!parked) {
        start(request, &model);
        return 0;
    }
    attach(parked, request);
    if (parked->result)
        deliver(parked);
    else
        elicitation_take_replies(parked, state ? json_object_get(params, "inputResponses") : NULL);
    return 0;
}
