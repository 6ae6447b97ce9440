/* Streamable HTTP. Each message is a POST, whose response is a message or a stream of events.
 * Before MCP_MODERN there is also a session, and a GET for what the server sends by itself. */
#include "base/map.h"
#include "http/stream.h"
#include "loop/timer.h"
#include "mcp/failure.h"
#include "mcp/headers.h"
#include "mcp/protocol.h"
#include "mcp/sse.h"
#include "mcp/transport.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define CALLS_MAX 1024
#define SPARE_LOOPS_MAX 16
#define LINGER_MS 1000
#define NOTIFICATION_TIMEOUT_MS 10000
#define RETRY_MS_LEAST 100

/* One HTTP request. */
struct http_call {
    TAILQ_ENTRY(http_call) link;
    struct http *http;
    const char *method;
    struct strings headers;
    struct buffer body;
    json_int_t id; /* of the request that awaits its answer, or 0 */
    bool may_be_repeated, has_session, is_over;
    struct curl_loop *curl_loop;
    struct http_stream *stream;
    struct timer *timer;
    long status;
    bool has_events;
    struct sse_parser events; /* its data takes a plain body too */
};

struct http {
    struct transport transport;
    uv_loop_t *loop;
    const struct endpoint *endpoint;
    const char *revision;
    char *session;
    TAILQ_HEAD(, http_call) calls;
    size_t call_count;
    struct map awaiting; /* those that await an answer, by id */
    struct http_call *listening;
    struct http_call *barrier; /* what must arrive before anything else is sent */
    struct curl_loop *spare_loops[SPARE_LOOPS_MAX];
    size_t spare_count;
};

static void start_call(void *owner);

static void http_free(struct http *http)
{
    while (http->spare_count)
        curl_loop_free(http->spare_loops[--http->spare_count]);
    free(http->session);
    free(http);
}

static void call_free(void *owner)
{
    struct http_call *call = owner;
    struct http *http = call->http;
    if (call->curl_loop && http->spare_count < SPARE_LOOPS_MAX)
        http->spare_loops[http->spare_count++] = call->curl_loop;
    else
        curl_loop_free(call->curl_loop);
    TAILQ_REMOVE(&http->calls, call, link);
    map_remove(&http->awaiting, map_key(call->id), call);
    strings_free(&call->headers);
    buffer_free(&call->body);
    sse_parser_free(&call->events);
    timer_free(call->timer);
    free(call);
    if (!--http->call_count && !http->transport.client)
        http_free(http);
}

static void lift_barrier(struct http *http)
{
    for (struct http_call *call = http->barrier; (call = TAILQ_NEXT(call, link));) {
        if (!call->is_over)
            timer_defer(call->timer, start_call);
    }
    http->barrier = NULL;
}

/* It is freed later, since this may be within one of its own callbacks. */
static void call_end(void *owner)
{
    struct http_call *call = owner;
    struct http *http = call->http;
    if (call->stream)
        http_stream_close(call->stream);
    call->stream = NULL;
    call->is_over = true;
    timer_defer(call->timer, call_free);
    if (http->listening == call)
        http->listening = NULL;
    if (http->barrier == call)
        lift_barrier(http);
}

static void call_fail(struct http_call *call, enum request_fate fate, const char *why)
{
    const struct transport *transport = &call->http->transport;
    call_end(call);
    if (call->id && transport->client)
        transport->client->unanswered(transport->owner, call->id, fate, why);
}

static bool is_post(const struct http_call *call)
{
    return strcmp(call->method, "POST") == 0;
}

/* A GET only resumes what an earlier POST has begun. */
static bool is_refused(const struct http_call *call, const json_t *error)
{
    return is_post(call) && failure_status_is_refusal(call->status, error);
}

static void fail_by_status(struct http_call *call, const json_t *error)
{
    long status = call->status;
    const char *advice = status == 401 || status == 403 ? "; check its \"headers\""
                         : status / 100 == 3            ? ", and no redirect is followed"
                         : status / 100 == 2            ? ", but with no result"
                                                        : "";
    scoped_string said = json_is_object(error) ? failure_describe(error) : NULL;
    scoped_string why = said ? string_format("%s (HTTP status %ld%s)", said, status, advice)
                             : string_format("answered with HTTP status %ld%s", status, advice);
    call_fail(call, is_refused(call, error) ? FATE_REFUSED : FATE_UNKNOWN, why);
}

static void take_message(void *owner, json_t *message, const struct error *parse_error)
{
    struct http_call *call = owner;
    const struct transport *transport = &call->http->transport;
    const json_t *error = json_object_get(message, "error");
    if (call->is_over && call->status >= 300)
        return;
    if (call->id && call->status >= 300) {
        /* The status decides, unless the body agrees with it and so can say more. */
        if (!is_refused(call, error) || !failure_code_is_refusal(error)) {
            fail_by_status(call, error);
            return;
        }
        /* A server that rejects a request may not have read its id. */
        json_object_set_new(message, "id", json_integer(call->id));
    }
    if (call->id && mcp_is_message(message) && !json_object_get(message, "method") &&
        json_integer_value(json_object_get(message, "id")) == call->id) {
        map_remove(&call->http->awaiting, map_key(call->id), call);
        call->id = 0;
        timer_set(call->timer, LINGER_MS, call_end);
    }
    if (transport->client)
        transport->client->received(transport->owner, message, parse_error);
}

static void deliver(struct http_call *call)
{
    message_buffer_dispatch(&call->events.data, take_message, call);
}

static void on_head(void *owner, const struct http_response *response)
{
    struct http_call *call = owner;
    struct http *http = call->http;
    scoped_string type = http_header(response, "Content-Type");
    call->status = response->status;
    call->has_events = type && strcasestr(type, "text/event-stream");
    if (!http->revision && !http->session && call->status < 300)
        http->session = http_header(response, "Mcp-Session-Id");
    if (http->session && strchr(http->session, '\r'))
        string_replace(&http->session, NULL);
}

static void on_data(void *owner, struct span bytes)
{
    struct http_call *call = owner;
    if (!call->has_events)
        message_buffer_add(&call->events.data, bytes);
    while (call->has_events && !call->is_over && sse_parser_next(&call->events, &bytes))
        deliver(call);
}

static void add_common_headers(struct http_call *call, const char *revision)
{
    const struct http *http = call->http;
    struct strings *headers = &call->headers;
    strings_extend(headers, &http->endpoint->headers);
    strings_add(headers, string_copy("Accept: application/json, text/event-stream"));
    if (revision)
        strings_add_format(headers, "MCP-Protocol-Version: %s", revision);
    if (http->session)
        strings_add_format(headers, "Mcp-Session-Id: %s", http->session);
    call->has_session = http->session != NULL;
}

/* Before MCP_MODERN, a server may end a stream early, and go on with it when asked. */
static void resume_later(struct http_call *call)
{
    strings_free(&call->headers);
    add_common_headers(call, call->http->revision);
    strings_add_format(&call->headers, "Last-Event-ID: %s", call->events.last_id);
    call->method = "GET";
    call->status = 0;
    sse_parser_restart(&call->events);
    timer_set(call->timer, MAX(call->events.retry_ms, RETRY_MS_LEAST), start_call);
}

static void fail_unanswered(struct http_call *call, const char *failure, bool was_unsent)
{
    scoped_string why =
        string_format("%s: %s", was_unsent ? "could not be reached" : "broke off", failure);
    bool is_refusal = was_unsent ? is_post(call) : is_refused(call, NULL);
    call_fail(call, is_refusal ? FATE_REFUSED : FATE_UNKNOWN, why);
}

static void on_done(void *owner, const char *failure)
{
    struct http_call *call = owner;
    struct http *http = call->http;
    bool was_unsent = http_stream_was_unsent(call->stream);
    call->stream = NULL;
    if (call->status == 404 && call->has_session && is_post(call)) {
        call_fail(call, FATE_SESSION_EXPIRED, "has forgotten its session");
        return;
    }
    if (call->id && !call->has_events && !failure && (is_post(call) || call->status < 300))
        deliver(call);
    if (call->is_over)
        return;
    if (call->id && call->status == 200 && call->events.last_id && !mcp_is_modern(http->revision))
        resume_later(call);
    else if (failure)
        fail_unanswered(call, failure, was_unsent);
    else
        fail_by_status(call, NULL);
}

static int open_stream(struct http_call *call, struct error *err)
{
    static const struct http_stream_client client = {
        .head = on_head, .data = on_data, .done = on_done};
    struct http *http = call->http;
    /* A request that may not be repeated gets a new connection anyway, so a spare curl_loop would
     * only gain one more. */
    if (!call->curl_loop && call->may_be_repeated && http->spare_count)
        call->curl_loop = http->spare_loops[--http->spare_count];
    if (!call->curl_loop && !(call->curl_loop = curl_loop_new(http->loop, err)))
        return -1;
    struct http_stream_request request = {
        .method = call->method,
        .url = http->endpoint->url,
        .headers = &call->headers,
        .body = buffer_span(&call->body),
        .curl_loop = call->curl_loop,
        .may_be_repeated = call->may_be_repeated,
    };
    call->stream = http_stream_open(http->loop, &request, &client, call, err);
    buffer_free(&call->body);
    return call->stream ? 0 : -1;
}

static void start_call(void *owner)
{
    struct http_call *call = owner;
    struct error err;
    if (open_stream(call, &err) < 0) {
        fail_unanswered(call, err.message, true);
    } else if (!call->id && call != call->http->listening) {
        timer_set(call->timer, call->http->transport.client ? NOTIFICATION_TIMEOUT_MS : LINGER_MS,
                  call_end);
    }
}

static struct http_call *call_new(struct http *http, const char *method, const char *revision)
{
    struct http_call *call = memory_new(sizeof *call);
    *call = (struct http_call){
        .http = http,
        .method = method,
        .may_be_repeated = true,
        .timer = timer_new(http->loop, call),
        .events.data.limit = TOOL_VALUE_MAX,
    };
    add_common_headers(call, revision);
    TAILQ_INSERT_TAIL(&http->calls, call, link);
    http->call_count++;
    if (!http->barrier)
        timer_defer(call->timer, start_call);
    return call;
}

static int http_send(struct transport *transport, const struct outgoing_message *outgoing,
                     struct error *err)
{
    struct http *http = (struct http *)transport;
    const json_t *message = outgoing->message, *method = json_object_get(message, "method");
    if (http->call_count >= CALLS_MAX)
        return fail(err, 0, "has %d requests under way, which is the limit", CALLS_MAX);
    http->revision = outgoing->revision;
    struct http_call *call = call_new(http, "POST", outgoing->revision);
    call->id = method ? json_integer_value(json_object_get(message, "id")) : 0;
    if (call->id)
        map_set(&http->awaiting, map_key(call->id), call);
    call->may_be_repeated = !outgoing->has_effects;
    value_dump(message, &call->body);
    strings_add(&call->headers, string_copy("Content-Type: application/json"));
    if (method && mcp_is_modern(outgoing->revision))
        headers_add_mirrors(message, outgoing->schema, &call->headers);
    if (value_is(method, "notifications/initialized"))
        http->barrier = call;
    return 0;
}

static void http_withdraw(struct transport *transport, json_int_t id)
{
    struct http *http = (struct http *)transport;
    struct http_call *call = map_get(&http->awaiting, map_key(id));
    if (call)
        call_end(call);
    struct error unused;
    scoped_json message = mcp_cancellation(json_integer(id));
    if (!mcp_is_modern(http->revision))
        http_send(transport, &(struct outgoing_message){message, .revision = http->revision},
                  &unused);
}

static void http_listen(struct transport *transport)
{
    struct http *http = (struct http *)transport;
    if (!http->listening)
        http->listening = call_new(http, "GET", http->revision);
}

static struct transport *http_open(uv_loop_t *loop, const struct endpoint *endpoint,
                                   struct error *err)
{
    struct http *http = memory_new(sizeof *http);
    http->loop = loop;
    http->endpoint = endpoint;
    TAILQ_INIT(&http->calls);
    return &http->transport;
}

static void http_close(struct transport *transport)
{
    struct http *http = (struct http *)transport;
    transport->client = NULL;
    for (struct http_call *call = TAILQ_FIRST(&http->calls); call; call = TAILQ_NEXT(call, link))
        call_end(call);
    /* At once, while the endpoint is still there. */
    if (http->session)
        start_call(call_new(http, "DELETE", http->revision));
    else if (!http->call_count)
        http_free(http);
}

const struct transport_ops http_transport = {http_open, http_send, http_withdraw, http_listen,
                                             http_close};
