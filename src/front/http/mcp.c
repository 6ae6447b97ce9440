/* MCP over Streamable HTTP. Each POST is a peer of its own, which is enough because the server
 * asks its clients nothing: only a reviewer can approve. */
#include "front/http/routes.h"
#include "mcp/headers.h"
#include "mcp/protocol.h"
#include "json/canonical.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_HEADER "MCP-Protocol-Version"
#define EVENTS_HEADER "Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n"
#define NAME_BYTES_MAX 256
#define BACKLOG_BYTES MIB /* past this, a client hears of no progress */

struct post {
    LIST_ENTRY(post) others;
    struct request *request;
    struct booth *booth;
    struct mcp_peer *peer; /* NULL until its turn has come, and once it is withdrawn */
    json_t *id;            /* NULL for a batch or a notification */
    char *call;            /* a name for the call, if its booth is a passing one */
    bool awaits_answer, is_answered;
};

/* Answering */

/* Before MCP_MODERN, an error is no concern of HTTP's unless the message could not be read. */
static unsigned status_of(const struct post *post, const json_t *response)
{
    json_int_t code =
        json_integer_value(json_object_get(json_object_get(response, "error"), "code"));
    if (post->booth->revision)
        return code == MCP_PARSE_ERROR || code == MCP_INVALID_REQUEST ? 400 : 200;
    return code == MCP_METHOD_NOT_FOUND ? 404 : code ? 400 : 200;
}

static void send_whole(struct post *post, const json_t *response, struct span text)
{
    struct booth *booth = post->booth;
    scoped_buffer headers = {0};
    buffer_add_text(&headers, JSON_HEADER);
    if (booth->kind == BOOTH_SESSION && !booth->revision) {
        booth->revision =
            mcp_revision(json_object_get(json_object_get(response, "result"), "protocolVersion"));
        if (booth->revision)
            buffer_add_format(&headers, SESSION_HEADER ": %s\r\n", booth->name);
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

static bool takes_news(const struct request *request)
{
    const char *accepted = request_header(request, "Accept");
    return accepted && strstr(accepted, "text/event-stream") &&
           request->unsent_bytes < BACKLOG_BYTES;
}

/* The answer is a stream only if something comes before it. */
static void on_message(void *owner, const json_t *message, const json_t *about)
{
    struct post *post = owner;
    bool is_answer = !json_object_get(message, "method");
    scoped_buffer text = {0};
    if (!post->peer || post->is_answered || (!is_answer && !takes_news(post->request)))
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

static void drop_peer(struct post *post)
{
    struct mcp_peer *peer = post->peer;
    post->peer = NULL;
    if (peer)
        mcp_peer_free(peer);
}

/* A cancelled request gets no answer, so its stream just ends. */
static void withdraw(struct post *post)
{
    if (post->is_answered)
        return;
    post->is_answered = true;
    drop_peer(post);
    queue_leave(post->request);
    if (!post->request->status)
        request_stream(post->request, EVENTS_HEADER);
    request_write(post->request, span_of(""));
}

static void post_free(void *work)
{
    struct post *post = work;
    struct booth *booth = post->booth;
    if (post->call && post->peer && !post->is_answered)
        string_replace(&booth->name, string_copy(post->call));
    drop_peer(post);
    LIST_REMOVE(post, others);
    booth->used_at_ms = server_now_ms(post->request->server);
    booth->has_ended |= booth->kind == BOOTH_SESSION ? !booth->revision
                                                     : booth->kind == BOOTH_PASSING && !post->call;
    request_release(post->request);
    json_decref(post->id);
    free(post->call);
    free(post);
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

static void deliver(struct request *request)
{
    struct post *post = request->work;
    scoped(message_buffer_free) struct message_buffer parcel = {.limit = MCP_MESSAGE_MAX};
    message_buffer_add(&parcel, buffer_span(&request->body));
    post->peer = mcp_peer_new(post->booth->service, on_message, post);
    mcp_peer_assume(post->peer, post->booth->revision);
    mcp_peer_receive(post->peer, &parcel);
    if (!post->awaits_answer && !post->is_answered) {
        post->is_answered = true;
        request_send(request, 202, "", span_of(""));
    }
}

/* Returns whether the message calls a tool. */
static bool preview(struct post *post, const json_t *message)
{
    const json_t *cancelled = json_object_get(json_object_get(message, "params"), "requestId");
    post->awaits_answer |= json_object_get(message, "method") && json_object_get(message, "id");
    for (struct post *each = LIST_FIRST(&post->booth->posts); each;
         each = LIST_NEXT(each, others)) {
        if (has_method(message, "notifications/cancelled") && json_equal(each->id, cancelled))
            withdraw(each);
    }
    return has_method(message, "tools/call");
}

static void accept_post(struct request *request, struct booth *booth, const json_t *message,
                        const char *call)
{
    static const struct work_ops ops = {.cancel = post_free};
    struct post *post = memory_new(sizeof *post);
    *post =
        (struct post){.request = request, .booth = booth, .call = call ? string_copy(call) : NULL};
    bool runs_code = preview(post, message);
    for (size_t i = 0; i < json_array_size(message); i++)
        runs_code |= preview(post, json_array_get(message, i));
    post->id = id_of(message);
    LIST_INSERT_HEAD(&booth->posts, post, others);
    request_hold(request, &ops, post);
    if (runs_code)
        queue_enter(request, deliver);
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

/* From MCP_MODERN on, headers repeat the body for proxies, which must not be told another tale. */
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

static char *hex_of(const void *bytes, size_t length)
{
    return sodium_bin2hex(memory_new(2 * length + 1), 2 * length + 1, bytes, length);
}

static char *name_call(const json_t *params)
{
    scoped_json call =
        json_pack("[O? O?]", json_object_get(params, "name"), json_object_get(params, "arguments"));
    scoped_buffer text = {0};
    canonical_add(call, &text);
    struct digest digest = digest_of(buffer_span(&text));
    return hex_of(&digest, sizeof digest);
}

/* A client may send a call again before the server has seen it hang up on the first. */
static struct booth *take_over(const struct server *server, const char *call)
{
    struct booth *booth = TAILQ_FIRST(&server->booths.all);
    for (; booth; booth = TAILQ_NEXT(booth, others)) {
        struct post *post = LIST_FIRST(&booth->posts);
        if (post && post->call && !post->is_answered && strcmp(post->call, call) == 0 &&
            request_is_abandoned(post->request)) {
            withdraw(post);
            return booth;
        }
    }
    return booth_find(server, BOOTH_PASSING, call);
}

/* A call that is sent again, or that resumes a run, goes where the history is. */
static struct booth *booth_for_call(struct server *server, const json_t *params, char **call,
                                    struct error *err)
{
    const json_t *args = json_object_get(params, "arguments");
    const char *name = value_text(json_object_get(args, "sandbox_id"));
    if (name[0] && strlen(name) <= NAME_BYTES_MAX) {
        struct booth *booth = booth_find(server, BOOTH_NAMED, name);
        return booth ? booth : booth_open(server, BOOTH_NAMED, name, err);
    }
    *call = name_call(params);
    struct booth *booth = take_over(server, *call);
    if (booth)
        string_replace(&booth->name, NULL);
    else if (value_member(args, "resume"))
        booth = booth_that_ran(server, value_text(json_object_get(args, "resume")));
    return booth ? booth : booth_open(server, BOOTH_PASSING, NULL, err);
}

static struct booth *booth_for(struct server *server, const json_t *message, char **call,
                               struct error *err)
{
    if (has_method(message, "tools/call"))
        return booth_for_call(server, json_object_get(message, "params"), call, err);
    if (!has_method(message, "initialize"))
        return booth_open(server, BOOTH_PASSING, NULL, err);
    char random[24];
    randombytes_buf(random, sizeof random);
    scoped_string session = hex_of(random, sizeof random);
    return booth_open(server, BOOTH_SESSION, session, err);
}

static struct booth *find_session(struct request *request, const json_t *message)
{
    const char *session = request_header(request, SESSION_HEADER);
    struct booth *booth = session ? booth_find(request->server, BOOTH_SESSION, session) : NULL;
    if (!booth)
        refuse(request, session ? 404 : 400, message, MCP_INVALID_REQUEST,
               "no session has that " SESSION_HEADER "; it may have expired");
    return booth;
}

void serve_mcp(struct request *request)
{
    struct error err;
    scoped_json message = value_parse(buffer_span(&request->body), &err);
    scoped_string call = NULL;
    struct booth *booth = NULL;
    if (!admit_revision(request, message))
        return;
    if (check_mirrors(request, message, &err) < 0)
        refuse(request, 400, message, MCP_HEADER_MISMATCH, err.message);
    else if (request_header(request, SESSION_HEADER))
        booth = find_session(request, message);
    else if (!(booth = booth_for(request->server, message, &call, &err)))
        request_refuse(request, 500, "%s", err.message);
    if (booth)
        accept_post(request, booth, message, call);
}

void serve_mcp_goodbye(struct request *request)
{
    struct booth *booth = admit_revision(request, NULL) ? find_session(request, NULL) : NULL;
    if (!booth)
        return;
    booth->has_ended = true;
    for (struct post *each = LIST_FIRST(&booth->posts); each; each = LIST_NEXT(each, others))
        withdraw(each);
    request_send(request, 204, "", span_of(""));
}
