/* One request, from its head until its exchange is over and its work has ended. It reaches its
 * route only once it has passed the guard and its whole body is in. Whatever is said to a client
 * that has gone is dropped. */
#pragma once

#include "front/http/server.h"

#define JSON_HEADER "Content-Type: application/json\r\n"
#define LINES_HEADER "Content-Type: application/x-ndjson\r\n"

struct work_ops {
    /* The exchange is over, answered or not. This must lead to request_release. */
    void (*cancel)(void *work);
    /* The client has taken all that was written. May be NULL. */
    void (*drained)(void *work);
    bool is_endless; /* so a server that drains does not wait for it */
};

struct request {
    struct server *server;
    const struct route *route; /* NULL if it has none */
    char *id;                  /* what stands for {id} in the route's path, or NULL */
    struct buffer body;
    unsigned status;     /* 0 until it is answered */
    size_t unsent_bytes; /* written since the client last took all */
    void *work;
    struct place place; /* for queue.c */
    /* Private. */
    LIST_ENTRY(request) others;
    struct http_exchange *exchange;
    const struct work_ops *ops;
    char *query;
    uint64_t began_ms;
    bool is_whole, is_cut_short;
};

extern const struct http_server_client request_client;

/* NULL if there is none. */
const char *request_header(const struct request *request, const char *name);
/* A parameter of the query, for free(), or NULL. */
char *request_parameter(const struct request *request, const char *name);
bool request_switch(const struct request *request, const char *name);
/* The body as a map. An empty body is an empty map. */
json_t *request_json(const struct request *request, struct error *err);

/* Keeps the request for work that goes on after its route has returned. */
void request_hold(struct request *request, const struct work_ops *ops, void *work);
/* The request may be gone after this. */
void request_release(struct request *request);

/* One of these answers it. `headers` are lines that each end with CRLF. */
void request_send(struct request *request, unsigned status, const char *headers, struct span body);
/* Takes ownership of `body`. */
void request_answer(struct request *request, unsigned status, json_t *body);
void request_refuse(struct request *request, unsigned status, const char *format, ...)
    printf_like(3);
/* 400 for what was asked wrongly, and else 500. */
void request_fail(struct request *request, const struct error *failure);
/* The body follows by request_write, whose empty `bytes` are the end. */
void request_stream(struct request *request, const char *headers);
void request_write(struct request *request, struct span bytes);
/* Closes the connection, so that the client cannot take a part for the whole. */
void request_break(struct request *request);

/* Whether its client has hung up while it waits, which nothing else tells of. */
bool request_is_abandoned(const struct request *request);
void requests_drop_abandoned(struct server *server);
bool requests_have_work(const struct server *server);
