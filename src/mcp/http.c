/* Streamable HTTP. Each message is a POST, whose response is a message or a stream of events.
 * Before MCP_MODERN there is also a session, and a GET for what the server sends unasked. */
#include "base/map.h"
#include "http/sse.h"
#include "http/stream.h"
#include "loop/timer.h"
#include "mcp/failure.h"
#include "mcp/headers.h"
#include "mcp/protocol.h"
#include "mcp/transport.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define TRIPS_MAX 1024
#define SPARE_LINKS_MAX 16
#define LINGER_MS 1000
#define NOTICE_MS 10000
#define RETRY_MS_LEAST 100

/* One HTTP request. */
struct trip {
    TAILQ_ENTRY(trip) link;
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
    TAILQ_HEAD(, trip) trips;
    size_t trip_count;
    struct map awaiting; /* those that await an answer, by id */
    struct trip *listening;
    struct trip *barrier; /* what must arrive before anything else is sent */
    struct curl_loop *spare_links[SPARE_LINKS_MAX];
    size_t spare_count;
};

static void depart(void *owner);

static void http_free(struct http *http)
{
    while (http->spare_count)
        curl_loop_free(http->spare_links[--http->spare_count]);
    free(http->session);
    free(http);
}

static void trip_free(void *owner)
{
    struct trip *trip = owner;
    struct http *http = trip->http;
    if (trip->curl_loop && http->spare_count < SPARE_LINKS_MAX)
        http->spare_links[http->spare_count++] = trip->curl_loop;
    else
        curl_loop_free(trip->curl_loop);
    TAILQ_REMOVE(&http->trips, trip, link);
    map_remove(&http->awaiting, map_key(trip->id), trip);
    strings_free(&trip->headers);
    buffer_free(&trip->body);
    sse_parser_free(&trip->events);
    timer_free(trip->timer);
    free(trip);
    if (!--http->trip_count && !http->transport.client)
        http_free(http);
}

static void lift_barrier(struct http *http)
{
    for (struct trip *trip = http->barrier; (trip = TAILQ_NEXT(trip, link));) {
        if (!trip->is_over)
            timer_defer(trip->timer, depart);
    }
    http->barrier = NULL;
}

/* It is freed later, since this may be within one of its own callbacks. */
static void trip_end(void *owner)
{
    struct trip *trip = owner;
    struct http *http = trip->http;
    if (trip->stream)
        http_stream_close(trip->stream);
    trip->stream = NULL;
    trip->is_over = true;
    timer_defer(trip->timer, trip_free);
    if (http->listening == trip)
        http->listening = NULL;
    if (http->barrier == trip)
        lift_barrier(http);
}

static void trip_fail(struct trip *trip, enum request_fate fate, const char *why)
{
    const struct transport *transport = &trip->http->transport;
    trip_end(trip);
    if (trip->id && transport->client)
        transport->client->unanswered(transport->owner, trip->id, fate, why);
}

static bool is_post(const struct trip *trip)
{
    return strcmp(trip->method, "POST") == 0;
}

/* A GET only resumes what an earlier POST has begun. */
static bool is_refused(const struct trip *trip, const json_t *error)
{
    return is_post(trip) && failure_status_is_refusal(trip->status, error);
}

static void fail_by_status(struct trip *trip, const json_t *error)
{
    long status = trip->status;
    const char *advice = status == 401 || status == 403 ? "; check its \"headers\""
                         : status / 100 == 3            ? ", and no redirect is followed"
                         : status / 100 == 2            ? ", but with no result"
                                                        : "";
    scoped_string said = json_is_object(error) ? failure_describe(error) : NULL;
    scoped_string why = said ? string_format("%s (HTTP status %ld%s)", said, status, advice)
                             : string_format("answered with HTTP status %ld%s", status, advice);
    trip_fail(trip, is_refused(trip, error) ? FATE_REFUSED : FATE_UNKNOWN, why);
}

static void take_message(void *owner, json_t *message, const struct error *damage)
{
    struct trip *trip = owner;
    const struct transport *transport = &trip->http->transport;
    const json_t *error = json_object_get(message, "error");
    if (trip->is_over && trip->status >= 300)
        return;
    if (trip->id && trip->status >= 300) {
        /* The status decides, unless the body agrees with it and so can say more. */
        if (!is_refused(trip, error) || !failure_code_is_refusal(error)) {
            fail_by_status(trip, error);
            return;
        }
        /* A server that turns a request down may not have read its id. */
        json_object_set_new(message, "id", json_integer(trip->id));
    }
    if (trip->id && mcp_is_message(message) && !json_object_get(message, "method") &&
        json_integer_value(json_object_get(message, "id")) == trip->id) {
        map_remove(&trip->http->awaiting, map_key(trip->id), trip);
        trip->id = 0;
        timer_set(trip->timer, LINGER_MS, trip_end);
    }
    if (transport->client)
        transport->client->received(transport->owner, message, damage);
}

static void deliver(struct trip *trip)
{
    message_buffer_dispatch(&trip->events.data, take_message, trip);
}

static void on_head(void *owner, const struct http_response *response)
{
    struct trip *trip = owner;
    struct http *http = trip->http;
    scoped_string type = http_header(response, "Content-Type");
    trip->status = response->status;
    trip->has_events = type && strcasestr(type, "text/event-stream");
    if (!http->revision && !http->session && trip->status < 300)
        http->session = http_header(response, "Mcp-Session-Id");
    if (http->session && strchr(http->session, '\r'))
        string_replace(&http->session, NULL);
}

static void on_data(void *owner, struct span bytes)
{
    struct trip *trip = owner;
    if (!trip->has_events)
        message_buffer_add(&trip->events.data, bytes);
    while (trip->has_events && !trip->is_over && sse_parser_next(&trip->events, &bytes))
        deliver(trip);
}

static void add_common_headers(struct trip *trip, const char *revision)
{
    const struct http *http = trip->http;
    struct strings *headers = &trip->headers;
    for (size_t i = 0; i < http->endpoint->headers.count; i++)
        strings_add(headers, string_copy(http->endpoint->headers.items[i]));
    strings_add(headers, string_copy("Accept: application/json, text/event-stream"));
    if (revision)
        strings_add(headers, string_format("MCP-Protocol-Version: %s", revision));
    if (http->session)
        strings_add(headers, string_format("Mcp-Session-Id: %s", http->session));
    trip->has_session = http->session != NULL;
}

/* Before MCP_MODERN, a server may end a stream early, and go on with it when asked. */
static void resume_later(struct trip *trip)
{
    strings_free(&trip->headers);
    add_common_headers(trip, trip->http->revision);
    strings_add(&trip->headers, string_format("Last-Event-ID: %s", trip->events.last_id));
    trip->method = "GET";
    trip->status = 0;
    sse_parser_restart(&trip->events);
    timer_set(trip->timer, MAX(trip->events.retry_ms, RETRY_MS_LEAST), depart);
}

static void fail_unanswered(struct trip *trip, const char *failure, bool was_unsent)
{
    scoped_string why =
        string_format("%s: %s", was_unsent ? "could not be reached" : "broke off", failure);
    bool is_refusal = was_unsent ? is_post(trip) : is_refused(trip, NULL);
    trip_fail(trip, is_refusal ? FATE_REFUSED : FATE_UNKNOWN, why);
}

static void on_done(void *owner, const char *failure)
{
    struct trip *trip = owner;
    struct http *http = trip->http;
    bool was_unsent = http_stream_was_unsent(trip->stream);
    trip->stream = NULL;
    if (trip->status == 404 && trip->has_session && is_post(trip)) {
        trip_fail(trip, FATE_MISSED, "has forgotten its session");
        return;
    }
    if (trip->id && !trip->has_events && !failure && (is_post(trip) || trip->status < 300))
        deliver(trip);
    if (trip->is_over)
        return;
    if (trip->id && trip->status == 200 && trip->events.last_id && !mcp_is_modern(http->revision))
        resume_later(trip);
    else if (failure)
        fail_unanswered(trip, failure, was_unsent);
    else
        fail_by_status(trip, NULL);
}

static int open_stream(struct trip *trip, struct error *err)
{
    static const struct http_stream_client client = {
        .head = on_head, .data = on_data, .done = on_done};
    struct http *http = trip->http;
    /* The others get a new connection anyway, which would only add to a spare link's. */
    if (!trip->curl_loop && trip->may_be_repeated && http->spare_count)
        trip->curl_loop = http->spare_links[--http->spare_count];
    if (!trip->curl_loop && !(trip->curl_loop = curl_loop_new(http->loop, err)))
        return -1;
    struct http_stream_request request = {
        .method = trip->method,
        .url = http->endpoint->url,
        .headers = &trip->headers,
        .body = buffer_span(&trip->body),
        .curl_loop = trip->curl_loop,
        .may_be_repeated = trip->may_be_repeated,
    };
    trip->stream = http_stream_open(http->loop, &request, &client, trip, err);
    buffer_free(&trip->body);
    return trip->stream ? 0 : -1;
}

static void depart(void *owner)
{
    struct trip *trip = owner;
    struct error err;
    if (open_stream(trip, &err) < 0) {
        fail_unanswered(trip, err.message, true);
    } else if (!trip->id && trip != trip->http->listening) {
        timer_set(trip->timer, trip->http->transport.client ? NOTICE_MS : LINGER_MS, trip_end);
    }
}

static struct trip *trip_new(struct http *http, const char *method, const char *revision)
{
    struct trip *trip = memory_new(sizeof *trip);
    *trip = (struct trip){
        .http = http,
        .method = method,
        .may_be_repeated = true,
        .timer = timer_new(http->loop, trip),
        .events.data.limit = TOOL_VALUE_MAX,
    };
    add_common_headers(trip, revision);
    TAILQ_INSERT_TAIL(&http->trips, trip, link);
    http->trip_count++;
    if (!http->barrier)
        timer_defer(trip->timer, depart);
    return trip;
}

static int http_send(struct transport *transport, const struct outgoing_message *outgoing,
                     struct error *err)
{
    struct http *http = (struct http *)transport;
    const json_t *message = outgoing->message, *method = json_object_get(message, "method");
    if (http->trip_count >= TRIPS_MAX)
        return fail(err, 0, "has %d requests under way, which is the limit", TRIPS_MAX);
    http->revision = outgoing->revision;
    struct trip *trip = trip_new(http, "POST", outgoing->revision);
    trip->id = method ? json_integer_value(json_object_get(message, "id")) : 0;
    if (trip->id)
        map_set(&http->awaiting, map_key(trip->id), trip);
    trip->may_be_repeated = !outgoing->has_effects;
    value_dump(message, &trip->body);
    strings_add(&trip->headers, string_copy("Content-Type: application/json"));
    if (method && mcp_is_modern(outgoing->revision))
        headers_add_mirrors(message, outgoing->schema, &trip->headers);
    if (value_is(method, "notifications/initialized"))
        http->barrier = trip;
    return 0;
}

static void http_withdraw(struct transport *transport, json_int_t id)
{
    struct http *http = (struct http *)transport;
    struct trip *trip = map_get(&http->awaiting, map_key(id));
    if (trip)
        trip_end(trip);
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
        http->listening = trip_new(http, "GET", http->revision);
}

static struct transport *http_open(uv_loop_t *loop, const struct endpoint *endpoint,
                                   struct error *err)
{
    struct http *http = memory_new(sizeof *http);
    http->loop = loop;
    http->endpoint = endpoint;
    TAILQ_INIT(&http->trips);
    return &http->transport;
}

static void http_close(struct transport *transport)
{
    struct http *http = (struct http *)transport;
    transport->client = NULL;
    for (struct trip *trip = TAILQ_FIRST(&http->trips); trip; trip = TAILQ_NEXT(trip, link))
        trip_end(trip);
    /* At once, while the endpoint is still there. */
    if (http->session)
        depart(trip_new(http, "DELETE", http->revision));
    else if (!http->trip_count)
        http_free(http);
}

const struct transport_ops http_transport = {http_open, http_send, http_withdraw, http_listen,
                                             http_close};
