/* A sandbox from start to removal, and the stream to its guest. It knows nothing of programs:
 * whatever is running in it is its client. */
#pragma once

#include "egress/egress.h"
#include "loop/defer.h"
#include "loop/writer.h"
#include "sandbox/pool/manager.h"
#include "wire/mux.h"

/* All but `started` come while the stream is being read, and must not close the sandbox. */
struct guest_client {
    /* `failure` is NULL if the sandbox is ready. Either way it must be closed in the end. */
    void (*started)(void *owner, const struct error *failure);
    /* These two fail if the guest had no right to say this now, which loses the sandbox. */
    int (*request)(void *owner, struct channel *channel, struct error *err);
    int (*exited)(void *owner, int exit_code, struct error *err);
    /* The guest has gone, or broke the protocol. After this call the sandbox is killed. */
    void (*lost)(void *owner, const char *reason);
};

struct guest {
    const struct options *options;
    struct instance *instance; /* once started */
    struct mux mux;
    uv_loop_t *loop;
    struct egress *egress;   /* NULL if it has no network */
    bool lacks_certificates; /* until a run has put the host's in */
    uint64_t heard_ms;       /* the loop's time when the guest last sent anything */
    /* Private. */
    const struct backend *backend;
    const void *host;
    const struct guest_client *client;
    void *owner;
    struct pool_checkout checkout;
    bool is_from_pool, has_own_thread;
    struct deferred ready_from_pool;
    uv_work_t work;
    struct error failure;
    struct writer writer;
    struct watch *reader; /* NULL unless the stream is up */
    struct buffer input;
    bool has_backlog; /* there may be whole frames in `input` */
    void (*removed)(void *owner);
};

/* Borrows `options`. Returns NULL if the back end or the network is unusable. */
struct guest *guest_open(struct engine *engine, const struct options *options,
                         enum warm_mode warm_mode, const struct guest_client *client, void *owner,
                         struct error *err);
const struct usage *guest_measure(struct guest *guest);
/* Kills it from the host and closes its channels, without a word to the guest or the client. */
void guest_kill(struct guest *guest);
/* Tells the client that it is lost, and kills it. */
void guest_lose(struct guest *guest, const char *reason);
/* Kills it now, and removes it in the background. Not before `started`. */
void guest_close(struct guest *guest, void (*removed)(void *owner));
