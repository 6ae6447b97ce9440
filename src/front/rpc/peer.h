/* One SDK's connection: its open sandboxes, and its requests that have not had their last event. */
#pragma once

#include "front/rpc/message.h"
#include "loop/writer.h"
#include "sandbox/sandbox.h"

struct peer {
    struct engine *engine;
    struct writer writer;
    LIST_HEAD(, exchange) exchanges;
    LIST_HEAD(, remote_sandbox) sandboxes;
    LIST_HEAD(, remote_pool) pools;
};

struct exchange;
typedef int exchange_handler(struct exchange *exchange, struct message *message, struct error *err);

/* What may be sent about a request while it lasts. Each may be NULL. */
struct exchange_ops {
    void (*cancel)(struct exchange *exchange, int signal_number);
    exchange_handler *reply, *ack, *data;
};

/* At the start of each kind of request's own state. */
struct exchange {
    LIST_ENTRY(exchange) siblings;
    struct peer *peer;
    json_int_t id;
    const struct exchange_ops *ops;
};

/* Returns `size` zeroed bytes that start with the exchange. It is freed by exchange_end. */
void *exchange_new(struct peer *peer, const struct message *message, const struct exchange_ops *ops,
                   size_t size);
/* Takes ownership of `fields`, which may be NULL. */
void exchange_send(struct exchange *exchange, const char *event, json_t *fields,
                   const struct span *blobs, size_t count);
/* A last event. `errnum` is for a file's errors, and otherwise 0. */
void exchange_send_error(struct exchange *exchange, const struct error *err, int errnum);
void exchange_end(struct exchange *exchange);
/* Sends a bare `done`, and ends it. It serves as a callback too. */
void exchange_finish(void *exchange);

/* For a request that is answered at once. Takes ownership of `fields`, which may be NULL. */
void peer_send_done(struct peer *peer, const struct message *message, json_t *fields);
/* For a message that began no exchange. `id` may be NULL. */
void peer_send_error(struct peer *peer, const json_t *id, const struct error *err);

/* Each begins an exchange, unless it fails. */
int remote_run(struct peer *peer, struct message *message, struct error *err);
int remote_check(struct peer *peer, struct message *message, struct error *err);
int remote_guard(struct peer *peer, struct message *message, struct error *err);
int remote_stubs(struct peer *peer, struct message *message, struct error *err);
int remote_ask(struct peer *peer, struct message *message, struct error *err);
int remote_check_agent(struct peer *peer, struct message *message, struct error *err);
int remote_carry(struct peer *peer, struct message *message, struct error *err);
int remote_extract(struct peer *peer, struct message *message, struct error *err);
int remote_open(struct peer *peer, struct message *message, struct error *err);
int remote_stats(struct peer *peer, struct message *message, struct error *err);
int remote_interrupt(struct peer *peer, struct message *message, struct error *err);
int remote_reset(struct peer *peer, struct message *message, struct error *err);
int remote_close(struct peer *peer, struct message *message, struct error *err);
int remote_open_pool(struct peer *peer, struct message *message, struct error *err);
int remote_count_pool(struct peer *peer, struct message *message, struct error *err);
int remote_close_pool(struct peer *peer, struct message *message, struct error *err);
int remote_file(struct peer *peer, struct message *message, struct error *err);

/* The open sandbox that the message names, or NULL. */
struct sandbox *remote_session(struct peer *peer, const struct message *message, struct error *err);
void remote_close_all(struct peer *peer);
void remote_close_pools(struct peer *peer);
