/* One request, from its head until its exchange is over and its operation has ended. It reaches its
 * route only once it is authorised and its whole body is in. Whatever is said to a client that has
 * gone is dropped. */
#pragma once

#include "front/http/routes.h"
#include "front/http/server.h"

#define JSON_HEADER "Content-Type: application/json\r\n"
#define LINES_HEADER "Content-Type: application/x-ndjson\r\n"

struct request {
    struct server *server;
    const struct route *route; /* NULL if it has none */
    char *id;                  /* what stands for {id} in the route's path, or NULL */
    struct principal principal;
    struct buffer body;
    struct parsed_body *parsed; /* of a large body, until its route has had it; or NULL */
    struct paced_body paced;
    unsigned status;     /* 0 until it is answered */
    size_t unsent_bytes; /* written since the client last took all */
    struct queue_slot slot;
    /* For its route to set. */
    void *state;
    void (*ended)(void *state); /* just before it is freed; may be NULL */
    bool is_endless;            /* so a server that drains does not wait for it */
    /* Private. */
    LIST_ENTRY(request) link;
    struct http_exchange *exchange;
    struct operation *operation;
    route_handler *admitted;
    char *query;
    uint64_t began_ms, unsent_since_ms;
    uint64_t grown_at_ms; /* when its body last passed a multiple of the small size */
    bool is_whole, is_cut_short, is_dropped, has_json;
};

extern const struct http_server_client request_client;

/* NULL if there is none. */
const char *request_header(const struct request *request, const char *name);
/* A parameter of the query as a string, or NULL. */
json_t *request_parameter(const struct request *request, const char *name);
/* A boolean, or else the text as it was given, for the service to refuse. */
json_t *request_switch(const struct request *request, const char *name);
/* The body as any JSON. */
json_t *request_body_value(const struct request *request, struct error *err);
/* The body as a map. An empty body is an empty map. If it is neither, this refuses the request. */
json_t *request_json(struct request *request);

/* Calls `admitted`, now or later, unless the request is refused or its client leaves. It keeps its
 * slot only until its answer is written. */
void request_enqueue(struct request *request, route_handler *admitted);
/* Begins an operation, with the request as its context. A body that is not JSON is its blob. Takes
 * ownership of `params`. It is cancelled if the client leaves. The sink's `finished` must end with
 * another request_call, or with request_release, after which the request may be gone. */
void request_call(struct request *request, const char *operation, const char *target,
                  json_t *params, const struct sink *sink);
void request_release(struct request *request);
/* A sink's `finished`. Answers with the failure or the value, or else ends a stream, and releases.
 */
void request_conclude(void *context, const struct outcome *outcome);

/* One of these answers it. `headers` are lines that each end with CRLF. */
void request_send(struct request *request, unsigned status, const char *headers, struct span body);
/* Takes ownership of `body`. */
void request_answer(struct request *request, unsigned status, json_t *body);
void request_refuse(struct request *request, unsigned status, const char *format, ...)
    printf_like(3);
/* The body follows by request_write, whose empty `bytes` are the end. What is written counts as the
 * operation's data, which is acknowledged once the client has taken it. */
void request_stream(struct request *request, const char *headers);
void request_write(struct request *request, struct span bytes);

/* Whether its client has hung up. Nothing else tells of that while it waits. */
bool request_is_abandoned(void *request);
void requests_drop_abandoned(struct server *server);
/* Closes the connections that are furthest behind, while too much waits for clients to read it. */
void requests_drop_unread(struct server *server);
bool requests_have_work(const struct server *server);
