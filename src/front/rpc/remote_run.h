/* A run that an SDK asked for. Its output, its tool calls and its result go back as events. */
#pragma once

#include "front/rpc/message.h"
#include "loop/writer.h"
#include "sandbox/run.h"

#include <sys/queue.h>

/* One SDK's connection. */
struct peer {
    struct engine *engine;
    struct writer writer;
    LIST_HEAD(, remote_run) runs;
};

struct remote_run {
    LIST_ENTRY(remote_run) siblings;
    struct peer *peer;
    json_int_t id;
    struct run *run;
    bool wants_output;
    uint64_t unacknowledged_bytes;
    LIST_HEAD(, remote_call) calls;
    json_int_t last_call;
};

/* `id` may be NULL. */
void peer_send_error(struct peer *peer, const json_t *id, const struct error *err);

int peer_check_gate(struct peer *peer, struct message *message, struct error *err);

int remote_run_start(struct peer *peer, struct message *message, struct error *err);
int remote_run_cancel(struct remote_run *remote, struct message *message, struct error *err);
int remote_run_reply(struct remote_run *remote, struct message *message, struct error *err);
int remote_run_acknowledge(struct remote_run *remote, struct message *message, struct error *err);
