/* Requests to an MCP server and their answers, for as long as one process or session lasts. */
#pragma once

#include "base/map.h"
#include "mcp/transport.h"

struct answer {
    json_t *result; /* or else: */
    enum request_fate fate;
    const char *why;     /* with the server as its subject */
    const json_t *error; /* the server's own, if it sent one */
};

struct request {
    void (*done)(void *owner, const struct answer *answer);
    void *owner;
    const json_t
        *schema; /* as in struct outgoing_message, and needed only while it is being sent */
    bool has_effects;
    /* Private. */
    struct connection *connection; /* NULL unless it awaits its answer */
    json_int_t id;                 /* 0 until it is sent */
};

/* Set the public fields, and leave the rest zero. Any callback may close the connection. */
struct connection {
    void (*tools_changed)(void *owner);
    /* The owner then closes it. */
    void (*lost)(void *owner, const char *why, struct span stderr_tail);
    void *owner;
    const char *revision; /* that requests are sent in, or NULL */
    uint64_t answers;     /* how many have come */
    /* Private. */
    struct transport *transport; /* NULL unless it is open */
    struct map requests;         /* that await an answer, by id */
    json_int_t last_id;
    struct request subscription;
};

int connection_open(struct connection *connection, uv_loop_t *loop, const struct endpoint *endpoint,
                    struct error *err);
/* Takes ownership of the map `params`. Unless it fails, `done` is called once, and later. */
int connection_ask(struct connection *connection, struct request *request, const char *method,
                   json_t *params, struct error *err);
void connection_notify(struct connection *connection, const char *method);
bool connection_is_idle(const struct connection *connection);
/* Asks to be told when the list of tools changes, unless that has been done and still holds. */
void connection_listen(struct connection *connection);
/* Ends each request that is open, for that reason. It may then be opened again. */
void connection_close(struct connection *connection, const char *why);

/* After these two, `done` is not called. The first tells the server. Either takes any request. */
void request_withdraw(struct request *request);
void request_forget(struct request *request);
