/* MCP over Streamable HTTP. Each POST is a connection of its own, which is enough because the
 * server asks its clients nothing: only a reviewer can approve. */
#include "front/http/request.h"
#include "mcp/headers.h"
#include "mcp/protocol.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_HEADER "MCP-Protocol-Version"
#define EVENTS_HEADER "Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n"
#define NAME_BYTES_MAX 256
#define BACKLOG_BYTES MIB /* past this, a client hears of no progress */

struct mcp_http_request {
    LIST_ENTRY(mcp_http_request) link;
    struct request *request;
    struct http_session *session;
    struct mcp_connection *connection; /* NULL until its turn has come, and once it is withdrawn */
    json_t *id;                        /* NULL for a batch or a notification */
    bool awaits_answer, is_answered;
};

/* Answering */

/* Before MCP_MODERN, an error is no concern of HTTP's unless the message could not be read. */
static unsigned status_of(const struct mcp_http_request *post, const json_t *response)
{
    json_int_t code =
        json_integer_value(json_object_get(json_object_get(response, "error"), "code"));
    if (post->session->revision)
        return code == MCP_PARSE_ERROR || code == MCP_INVALID_REQUEST ? 400 : 200;
    return code == MCP_METHOD_NOT_FOUND ? 404 : code ? 400 : 200;
}

static void send_whole(struct mcp_http_request *post, const json_t *response, struct span text)
{
    struct http_session *session = post->session;
    scoped_buffer headers = {0};
    buffer_add_text(&headers, JSON_HEADER);
    if (session->kind == SESSION_BY_HEADER && session->name && !session->revision) {
        session->revision =
            mcp_revision(json_object_get(json_object_get(response, "result"), "protocolVersion"));
        if (session->revision)
            buffer_add_format(&headers, SESSION_HEADER ": %s\r\n", session->name);
    }
    request_send(post->request, status_of(post, response), buffer_data(&headers), text);
}

static void send_event(struct request *request, struct span text)
{
    if (!request->status)
        request_stream(request, EVENTS_HEADER);
    request_write(request, span_of("event: message\ndata: "));
    request_write(request, text);
    request_write(request, span_of("\n\n"));
}

static bool takes_progress(const struct request *request)
{
    const char *accepted = request_header(request, "Accept");
    return accepted && strstr(accepted, "text/event-stream") &&
           request->unsent_bytes < BACKLOG_BYTES;
}

/* The answer is a stream only if something comes before it. */
static void on_message(void *owner, const json_t *message)
{
    struct mcp_http_request *post = owner;
    bool is_answer = !json_object_get(message, "method");
    scoped_buffer text = {0};
    if (!post->connection || post->is_answered || (!is_answer && !takes_progress(post->request)))
        return;
    value_dump(message, &text);
    post->is_answered = is_answer;
    if (is_answer && !post->request->status) {
        send_whole(post, message, buffer_span(&text));
        return;
    }
    send_event(post->request, buffer_span(&text));
    if (is_answer)
        request_write(post->request, span_of(""));
}

/* Ending */

static void disconnect(struct mcp_http_request *post)
{
    struct mcp_connection *connection = post->connection;
    post->connection = NULL;
    if (connection)
        mcp_connection_free(connection);
}

/* A cancelled request gets no answer, so its stream just ends. */
static void withdraw(struct mcp_http_request *post)
{
    if (post->is_answered)
        return;
    post->is_answered = true;
    disconnect(post);
    if (!post->request->status)
        request_stream(post->request, EVENTS_HEADER);
    request_write(post->request, span_of(""));
}

static void post_free(void *state)
{
    struct mcp_http_request *post = state;
    struct http_sessions *sessions = &post->request->server->mcp;
    disconnect(post);
    LIST_REMOVE(post, link);
    if (post->session->kind == SESSION_BY_HEADER && !post->session->revision)
        http_sessions_forget(sessions, post->session);
    http_sessions_update(sessions, post->session);
    json_decref(post->id);
    free(post);
}

static bool is_abandoned(void *context)
{
    return request_is_abandoned(((struct mcp_http_request *)context)->request);
}

static struct queue_slot *slot_of(void *context)
{
    return &((struct mcp_http_request *)context)->request->slot;
}

/* Arriving */

static bool has_method(const json_t *message, const char *method)
{
    return value_is(json_object_get(message, "method"), method);
}

/* A new reference, or NULL. */
static json_t *id_of(const json_t *message)
{
    json_t *id = json_object_get(message, "id");
    return mcp_is_id(id) ? json_incref(id) : NULL;
}

/* Only a large body is still parsed when its turn comes. */
static void pass_on(const struct request *request, struct mcp_connection *connection)
{
    scoped(message_buffer_free) struct message_buffer buffer = {.limit = MCP_MESSAGE_MAX};
    if (request->parsed && request->parsed->value && request->body.length <= MCP_MESSAGE_MAX) {
        mcp_connection_take(connection, request->parsed->value);
        return;
    }
    message_buffer_add(&buffer, buffer_span(&request->body));
    mcp_connection_receive(connection, &buffer);
}

static void deliver(struct request *request)
{
    static const struct mcp_transport transport = {on_message, is_abandoned, slot_of};
    struct mcp_http_request *post = request->state;
    post->connection =
        mcp_connection_new(post->session->session, post->session->revision, &transport, post);
    pass_on(request, post->connection);
    admission_leave(&request->server->service, &request->slot); /* if no call has taken it */
    if (!post->awaits_answer && !post->is_answered) {
        post->is_answered = true;
        request_send(request, 202, "", span_of(""));
    }
}

/* Returns whether the message calls a tool. */
static bool preview(struct mcp_http_request *post, const json_t *message)
{
    const json_t *cancelled = json_object_get(json_object_get(message, "params"), "requestId");
    post->awaits_answer |= json_object_get(message, "method") && json_object_get(message, "id");
    struct mcp_http_request *each;
    if (has_method(message, "notifications/cancelled")) {
        LIST_FOREACH (each, &post->session->requests, link) {
            if (json_equal(each->id, cancelled))
                withdraw(each);
        }
    }
    return has_method(message, "tools/call");
}

static void accept_post(struct request *request, struct http_session *session,
                        const json_t *message)
{
    struct mcp_http_request *post = request->state = memory_new(sizeof *post);
    *post = (struct mcp_http_request){.request = request, .session = session};
    request->ended = post_free;
    bool runs_code = preview(post, message);
    for (size_t i = 0; i < json_array_size(message); i++)
        runs_code |= preview(post, json_array_get(message, i));
    post->id = id_of(message);
    LIST_INSERT_HEAD(&session->requests, post, link);
    http_sessions_update(&request->server->mcp, session);
    if (runs_code)
        request_enqueue(request, deliver);
    else
        deliver(request);
}

static void refuse(struct request *request, unsigned status, const json_t *message,
                   enum mcp_code code, const char *why)
{
    request_answer(request, status, mcp_error(id_of(message), code, why, NULL));
}

static const json_t *revision_in(const json_t *message)
{
    const json_t *meta = json_object_get(json_object_get(message, "params"), "_meta");
    return json_object_get(meta, MCP_META "protocolVersion");
}

/* From MCP_MODERN on, headers repeat the body for proxies, which must not be told something else.
 */
static int check_mirrors(const struct request *request, const json_t *message, struct error *err)
{
    const json_t *revision = revision_in(message);
    scoped_strings wanted = {0};
    if (value_type(revision) != VALUE_STRING || !json_object_get(message, "method"))
        return 0;
    strings_add(&wanted, string_format(VERSION_HEADER ": %s", value_text(revision)));
    if (mcp_is_modern(mcp_revision(revision)))
        headers_add_mirrors(message, NULL, &wanted);
    for (size_t i = 0; i < wanted.count; i++) {
        char *name = wanted.items[i], *colon = strchr(name, ':');
        *colon = '\0';
        const char *given = request_header(request, name);
        bool may_be_encoded = strcmp(name, "Mcp-Name") == 0;
        if (!given ||
            !(may_be_encoded ? header_values_match(given, colon + 2) : !strcmp(given, colon + 2)))
            return fail_config(err, 0, "the header %s must repeat what the body says", name);
    }
    return 0;
}

/* Where the body names no revision, the header is all there is to check. An `initialize` is how a
 * client learns what is spoken. Returns false if it has refused the request. */
static bool admit_revision(struct request *request, const json_t *message)
{
    const char *given = request_header(request, VERSION_HEADER);
    if (!given || revision_in(message) || has_method(message, "initialize"))
        return true;
    scoped_json named = value_from_text(span_of(given));
    const char *revision = mcp_revision(named);
    if (!revision)
        request_answer(request, 400,
                       mcp_error(id_of(message), MCP_UNSUPPORTED_REVISION, MCP_NOT_SPOKEN,
                                 mcp_alternatives(named)));
    else if (mcp_is_modern(revision) && request_header(request, SESSION_HEADER))
        refuse(request, 400, message, MCP_HEADER_MISMATCH, "that revision has no sessions");
    return !request->status;
}

static struct http_session *session_for(struct http_sessions *sessions, const json_t *message)
{
    const json_t *args = json_object_get(json_object_get(message, "params"), "arguments");
    const char *sandbox = value_text(json_object_get(args, "sandbox_id"));
    if (has_method(message, "tools/call") && sandbox[0] && strlen(sandbox) <= NAME_BYTES_MAX)
        return http_sessions_find(sessions, SESSION_BY_SANDBOX, sandbox)
                   ?: http_sessions_open(sessions, SESSION_BY_SANDBOX, sandbox);
    if (!has_method(message, "initialize"))
        return http_sessions_open(sessions, SESSION_STATELESS, NULL);
    unsigned char random[24];
    char name[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    return http_sessions_open(sessions, SESSION_BY_HEADER,
                              sodium_bin2hex(name, sizeof name, random, sizeof random));
}

static struct http_session *find_session(struct request *request, const json_t *message)
{
    const char *name = request_header(request, SESSION_HEADER);
    struct http_session *session =
        name ? http_sessions_find(&request->server->mcp, SESSION_BY_HEADER, name) : NULL;
    if (!session)
        refuse(request, name ? 404 : 400, message, MCP_INVALID_REQUEST,
               "no session has that " SESSION_HEADER "; it may have expired");
    return session;
}

void serve_mcp(struct request *request)
{
    struct error err;
    scoped_json message = request_body_value(request, &err);
    struct http_session *session = NULL;
    if (!admit_revision(request, message))
        return;
    if (check_mirrors(request, message, &err) < 0)
        refuse(request, 400, message, MCP_HEADER_MISMATCH, err.message);
    else if (request_header(request, SESSION_HEADER))
        session = find_session(request, message);
    else
        session = session_for(&request->server->mcp, message);
    if (session)
        accept_post(request, session, message);
}

void serve_mcp_delete(struct request *request)
{
    struct http_session *session =
        admit_revision(request, NULL) ? find_session(request, NULL) : NULL;
    struct mcp_http_request *each;
    if (!session)
        return;
    LIST_FOREACH (each, &session->requests, link)
        withdraw(each);
    http_sessions_forget(&request->server->mcp, session);
    http_sessions_update(&request->server->mcp, session);
    request_send(request, 204, "", span_of(""));
}
