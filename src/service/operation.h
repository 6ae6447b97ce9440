/* An operation that is under way, as its handler sees it. */
#pragma once

#include "loop/defer.h"
#include "service/owner.h"
#include "service/service.h"
#include "json/read.h"

/* What can be done to it while it lasts. Each may be NULL. */
struct operation_controls {
    void (*cancel)(struct operation *operation, int signal_number);
    int (*write)(struct operation *operation, const json_t *fields, struct span bytes,
                 struct error *err);
    /* `unacknowledged` has gone down by `length`. */
    void (*acknowledged)(struct operation *operation, uint64_t length);
};

struct operation {
    struct service *service;
    struct principal principal;
    const struct operation_type *type;
    json_t *params;
    const struct sink *sink;
    void *context;
    struct queue_slot *slot; /* NULL outside a server */
    /* These two are only for `begin`. */
    const struct service_request *request;
    struct sandbox_entry *entry; /* its target, if that is a sandbox */
    struct id sandbox_id;        /* empty if it is not */
    uint64_t unacknowledged;
    /* For the handler to set. */
    const struct operation_controls *controls;
    void *state;
    enum refusal refusal; /* of a `begin` that fails */
    /* Private. */
    bool is_called; /* by the front, which therefore cannot be told that it has finished */
    bool opened_sandbox, has_temporary_sandbox;
    struct postponed_outcome *postponed;
    struct deferred delivery;
};

extern const struct error operation_cancelled;

/* For a handler to return. */
#define refuse(operation, why, err, ...) \
    ((operation)->refusal = (why), fail_config(err, 0, __VA_ARGS__))

/* A `begin` that does not fail must lead to one of these, perhaps before it returns. The operation
 * may be gone afterwards. operation_answer takes ownership of `value`, and returns 0. */
void operation_finish(struct operation *operation, struct outcome outcome);
int operation_answer(struct operation *operation, json_t *value);

void operation_send(struct operation *operation, int stream, struct span bytes);
/* Takes ownership of the outcome's value. */
void operation_notify(struct operation *operation, const char *name, struct outcome outcome);

/* Before it adds a task to that queue: gives up its slot if the task will have to wait, and fails
 * if too many wait already. */
int operation_wait_for_sandbox(struct operation *operation, struct sandbox *sandbox,
                               enum task_queue queue, struct error *err);

/* NULL if it is absent or null. */
json_t *operation_param(const struct operation *operation, const char *name);
bool operation_flag(const struct operation *operation, const char *name);
bool operation_is_bytes(const struct operation *operation, const json_t *value);
/* In `begin`: the bytes that a value stands for, which may be kept in `room`. Empty for NULL. */
struct span operation_bytes(const struct operation *operation, const json_t *value,
                            struct buffer *room);
/* Fails unless its type's parameters allow the params, to its principal. */
int operation_check_params(const struct operation *operation, struct error *err);
