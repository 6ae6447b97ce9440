/* Cloche as an MCP server, apart from any transport.
 *
 * A service holds what outlasts a request: sandboxes, runs that can be resumed, and calls that wait
 * for a person. All its peers are taken for one user. A peer is one stream of messages: standard
 * input and output, or over HTTP a session or a single request. */
#pragma once

#include "mcp/message_buffer.h"
#include "mcp/worker/client.h"
#include "sandbox/engine.h"
#include "sandbox/run/run.h"

/* The limit for a transport's parcels. */
#define MCP_MESSAGE_MAX (32 * MIB)

/* For a front that has many services, and keeps track of all their work. */
struct mcp_overseer {
    /* Fails if no sandbox may be opened now. */
    int (*check_room)(void *owner, struct error *err);
    void (*opened)(void *owner, struct sandbox *sandbox);
    void (*closing)(void *owner, struct sandbox *sandbox);
    void (*started)(void *owner, struct run *run);
    void (*finished)(void *owner, struct run *run, const struct result *result,
                     const struct error *failure);
    /* Adds what else a run must not repeat. May be NULL. */
    void (*add_effects)(void *owner, struct journal *journal);
};

/* The user's settings, which are applied afresh for each sandbox and each run. */
struct mcp_setup {
    int (*apply_options)(void *owner, struct options *options, struct error *err);
    int (*apply_gate)(void *owner, struct gate_settings *gate, struct error *err);
    void *owner;
    struct mcp_worker *worker; /* whose list is refreshed before apply_gate, or NULL */
};

struct mcp_service;
struct mcp_peer;

/* `setup` is borrowed. Fails for settings that would fail every run. */
struct mcp_service *mcp_service_new(struct engine *engine, const struct mcp_setup *setup,
                                    struct error *err);
/* Before any peer. `overseer` is borrowed, and its owner is the setup's. Unless it
 * `keeps_sandboxes`, the service closes them whenever no call is under way. */
void mcp_service_oversee(struct mcp_service *service, const struct mcp_overseer *overseer,
                         bool keeps_sandboxes);
/* Whether a call could resume the run with that id. */
bool mcp_service_remembers(const struct mcp_service *service, const char *run);
/* After its peers. Cancels all work and closes the sandboxes, and then frees the service. */
void mcp_service_close(struct mcp_service *service);

/* `about` is the id of the client's request that the message belongs with, or NULL. Must not call
 * back into the peer. */
typedef void mcp_sender(void *owner, const json_t *message, const json_t *about);

struct mcp_peer *mcp_peer_new(struct mcp_service *service, mcp_sender *send, void *owner);
/* As if `initialize` had agreed on that revision, which may be NULL, with no elicitation. */
void mcp_peer_assume(struct mcp_peer *peer, const char *revision);
/* Opens the parcel, whatever it holds. May send before it returns. */
void mcp_peer_receive(struct mcp_peer *peer, struct message_buffer *parcel);
/* Cancels its open requests. */
void mcp_peer_free(struct mcp_peer *peer);
