/* The gate. Every tool call of a run passes through it, and it keeps the record of them. */
#pragma once

#include "gate/ledger.h"
#include "tools/tool.h"

#include <uv.h>

/* What the program gets: JSON, or the exception to raise and its message. */
struct reply {
    const char *exception; /* NULL for a value */
    struct span body;
};
typedef void reply_callback(void *owner, struct reply reply);

struct gate;

/* `tools` is borrowed. */
struct gate *gate_new(uv_loop_t *loop, const struct toolset *tools);
/* Replies once, perhaps before it returns, unless the gate is closed first. */
void gate_call(struct gate *gate, const char *name, json_t *args, reply_callback *reply,
               void *owner);
/* Abandons the calls in flight, whose outcome stays unknown. No call may follow. */
void gate_close(struct gate *gate);
const struct ledger *gate_ledger(const struct gate *gate);
void gate_free(struct gate *gate);
