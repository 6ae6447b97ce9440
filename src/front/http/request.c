#include "front/http/request.h"

#include "base/units.h"
#include "front/http/auth.h"
#include "front/http/routes.h"
#include "front/http/uri.h"
#include "json/read.h"

#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define BODIES_AT_ONCE 16 /* of the largest size */
#define COMMON_HEADERS \
    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nReferrer-Policy: " \
    "no-referrer\r\n" \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; " \
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; " \
    "frame-ancestors 'none'\r\n"

/* Reading */

const char *request_header(const struct request *request, const char *name)
{
    const struct http_exchange *exchange = request->exchange;
    for (size_t i = 0; exchange && i < exchange->names.count; i++) {
        if (strcasecmp(exchange->names.items[i], name) == 0)
            return exchange->values.items[i];
    }
    return NULL;
}

char *request_parameter(const struct request *request, const char *name)
{
    return target_parameter(request->query, name);
}

bool request_switch(const struct request *request, const char *name)
{
    scoped_string value = request_parameter(request, name);
    return value && (strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0);
}

json_t *request_json(const struct request *request, struct error *err)
{
    if (!request->body.length)
        return json_object();
    scoped_json body = value_parse(buffer_span(&request->body), err);
    if (body && read_type(body, VALUE_OBJECT, err) == 0)
        return json_incref(body);
    err->kind = ERROR_CONFIG;
    error_prefix(err, "the body");
    return NULL;
}

/* Answering */

static void send_head(struct request *request, unsigned status, const char *headers, int64_t length)
{
    scoped_string all = string_format("%s" COMMON_HEADERS, headers);
    request->status = status;
    if (request->exchange)
        http_exchange_respond(request->exchange, status, span_of(all), length);
}

void request_stream(struct request *request, const char *headers)
{
    send_head(request, 200, headers, HTTP_LENGTH_UNKNOWN);
}

void request_write(struct request *request, struct span bytes)
{
    if (!request->exchange)
        return;
    request->unsent_bytes += bytes.length;
    http_exchange_write(request->exchange, bytes);
}

void request_send(struct request *request, unsigned status, const char *headers, struct span body)
{
    send_head(request, status, headers, (int64_t)body.length);
    request_write(request, body);
    request_write(request, span_of(""));
}

static char *headers_for(const struct request *request, unsigned status)
{
    if (status == 405) {
        scoped_string methods = route_methods(request->route);
        return string_format(JSON_HEADER "Allow: %s\r\n", methods);
    }
    bool is_passing = status == 429 || status == 503 || status == 504;
    return string_format(JSON_HEADER "%s", status == 401 ? "WWW-Authenticate: Bearer\r\n"
                                           : is_passing  ? "Retry-After: 1\r\n"
                                                         : "");
}

void request_answer(struct request *request, unsigned status, json_t *body)
{
    scoped_string headers = headers_for(request, status);
    scoped_buffer text = {0};
    value_dump(body, &text);
    json_decref(body);
    buffer_add_byte(&text, '\n');
    request_send(request, status, headers, buffer_span(&text));
}

void request_refuse(struct request *request, unsigned status, const char *format, ...)
{
    struct error why;
    va_list args;
    va_start(args, format);
    vsnprintf(why.message, sizeof why.message, format, args);
    va_end(args);
    request_answer(request, status,
                   json_pack("{so}", "error", value_from_text(span_of(why.message))));
}

void request_fail(struct request *request, const struct error *failure)
{
    request_refuse(request, failure->kind == ERROR_CONFIG ? 400 : 500, "%s", failure->message);
}

void request_break(struct request *request)
{
    if (request->exchange)
        http_exchange_break(request->exchange);
}

/* Ending */

static void drop_body(struct request *request)
{
    request->server->body_bytes -= request->body.length;
    buffer_free(&request->body);
}

static void request_free(struct request *request)
{
    LIST_REMOVE(request, others);
    queue_leave(request);
    drop_body(request);
    free(request->id);
    free(request->query);
    free(request);
}

void request_hold(struct request *request, const struct work_ops *ops, void *work)
{
    request->ops = ops;
    request->work = work;
}

void request_release(struct request *request)
{
    request_hold(request, NULL, NULL);
    if (!request->exchange)
        request_free(request);
}

/* Only the route is told, since a path may hold a token. Looking on is not worth a line. */
static void record(const struct request *request)
{
    struct server *server = request->server;
    const struct route *route = request->route;
    metrics_count_response(&server->metrics, request->status);
    if (route && strcmp(route->method, "GET") == 0 && request->status == 200)
        return;
    chronicle_add(&server->chronicle, "request",
                  json_pack("{ss? ss? si sI}", "method",
                            route && request->status != 405 ? route->method : NULL, "route",
                            route ? route->path : NULL, "status", (int)request->status, "ms",
                            (json_int_t)(server_now_ms(server) - request->began_ms)));
}

static void on_done(struct http_exchange *exchange)
{
    struct request *request = exchange->owner;
    if (request->is_cut_short)
        listener_linger(request->server->listener, http_exchange_socket(exchange));
    record(request);
    request->exchange = NULL;
    if (request->ops)
        request->ops->cancel(request->work);
    else
        request_free(request);
}

static void on_drained(struct http_exchange *exchange)
{
    struct request *request = exchange->owner;
    request->unsent_bytes = 0;
    if (request->ops && request->ops->drained)
        request->ops->drained(request->work);
}

bool request_is_abandoned(const struct request *request)
{
    if (!request->exchange || !request->is_whole)
        return false;
    struct pollfd socket = {.fd = http_exchange_socket(request->exchange), .events = POLLRDHUP};
    return poll(&socket, 1, 0) > 0;
}

void requests_drop_abandoned(struct server *server)
{
    for (struct request *each = LIST_FIRST(&server->requests); each;
         each = LIST_NEXT(each, others)) {
        if (request_is_abandoned(each))
            request_break(each);
    }
}

bool requests_have_work(const struct server *server)
{
    struct request *each = LIST_FIRST(&server->requests);
    while (each && each->ops && each->ops->is_endless)
        each = LIST_NEXT(each, others);
    return each != NULL;
}

/* Arriving */

static void refuse_size(struct request *request)
{
    request_refuse(request, 413, "the body is over the server's limit of %s",
                   units_format_bytes(request->server->settings->max_body_bytes).text);
}

static void take_body(struct request *request, struct span bytes)
{
    struct server *server = request->server;
    uint64_t limit = server->settings->max_body_bytes;
    if (request->body.length + bytes.length > limit) {
        refuse_size(request);
    } else if (request->body.length > 64 * KIB && server->body_bytes / BODIES_AT_ONCE > limit) {
        queue_refuse(request, 429, "too many large requests are under way");
    } else {
        buffer_add(&request->body, bytes);
        server->body_bytes += bytes.length;
        return;
    }
    drop_body(request);
}

static void on_data(struct http_exchange *exchange, struct span bytes)
{
    struct request *request = exchange->owner;
    request->is_whole = !bytes.length;
    if (request->status)
        return;
    if (bytes.length)
        take_body(request, bytes);
    else if (request->route->runs_code)
        queue_enter(request, request->route->serve);
    else
        request->route->serve(request);
}

static void screen(struct request *request, const struct target *target)
{
    const struct http_exchange *exchange = request->exchange;
    request->route = route_find(exchange->method, &target->segments, &request->id);
    if (!guard_admit(request, target->token))
        return;
    if (!target->is_valid)
        request_refuse(request, 400, "the path or the query has a NUL or a malformed %% escape");
    else if (!request->route)
        request_refuse(request, 404, "there is no such path; /openapi.json lists them");
    else if (strcmp(request->route->method, exchange->method) != 0)
        request_refuse(request, 405, "%s does not take that method", request->route->path);
    else if (exchange->body_length && strcmp(exchange->method, "GET") == 0)
        request_refuse(request, 400, "a GET takes no body"); /* and some need no token */
    else if (exchange->body_length > (int64_t)request->server->settings->max_body_bytes)
        refuse_size(request);
}

static void on_begin(void *owner, struct http_exchange *exchange)
{
    struct server *server = owner;
    struct request *request = exchange->owner = memory_new(sizeof *request);
    scoped(target_free) struct target target = target_parse(exchange->target);
    request->server = server;
    request->exchange = exchange;
    request->query = string_copy(target.query);
    request->began_ms = server_now_ms(server);
    LIST_INSERT_HEAD(&server->requests, request, others);
    screen(request, &target);
    request->is_cut_short = request->status && exchange->body_length;
    if (request->is_cut_short)
        http_exchange_skip_body(exchange);
}

const struct http_server_client request_client = {on_begin, on_data, on_drained, on_done};
