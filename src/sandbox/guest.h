/* The host's handle on one guest: the back end's instance, from its start to its removal, and the
 * stream to the guest process in it. A `struct sandbox` owns one at a time, and is its client. This
 * file knows nothing of programs. */
#pragma once

#include "egress/egress.h"
#include "loop/defer.h"
#include "loop/writer.h"
#include "sandbox/folder_watch.h"
#include "sandbox/pool/manager.h"
#include "sandbox/suspend.h"
#include "wire/mux.h"

/* All but `started` come while the stream is being read, and must not close the guest. */
struct guest_client {
    /* `failure` is NULL if the guest is ready. Either way it must be closed in the end. */
    void (*started)(void *owner, const struct error *failure);
    /* These two fail if the guest is not allowed to send this now. The guest is then lost. */
    int (*request)(void *owner, struct channel *channel, struct error *err);
    int (*exited)(void *owner, int exit_code, struct error *err);
    /* The guest has gone, or broke the protocol. After this call it is killed. */
    void (*lost)(void *owner, const char *reason);
};

struct guest {
    const struct options *options;
    struct instance *instance; /* once started */
    struct mux mux;
    uv_loop_t *loop;
    struct egress *egress;        /* NULL if it has no network */
    struct folder_watch *folders; /* NULL if it can write no host folder */
    bool lacks_certificates;      /* until a run has put the host's in */
    uint64_t heard_ms;            /* the loop's time when the guest last sent anything */
    /* Private. */
    struct engine *engine;
    const struct backend *backend;
    const void *host;
    const struct guest_client *client;
    void *owner;
    struct pool_checkout checkout;
    bool has_own_thread;
    bool is_for_this_run; /* which begins as soon as its folders have been looked through */
    struct deferred ready_from_pool;
    uv_work_t work;
    struct error failure;
    struct writer writer;
    struct watch *reader;           /* NULL unless the stream is up */
    struct suspendable suspendable; /* registered while the stream is up */
    struct buffer input;
    bool has_backlog; /* there may be whole frames in `input` */
    void (*removed)(void *owner);
};

/* Borrows `options`. Returns NULL if the back end or the network is unusable. */
struct guest *guest_open(struct engine *engine, const struct options *options,
                         enum warm_mode warm_mode, const struct guest_client *client, void *owner,
                         struct error *err);
const struct usage *guest_measure(struct guest *guest);
/* Kills it from the host and closes its channels. Neither the guest nor the client is told. */
void guest_kill(struct guest *guest);
/* Tells the client that it is lost, and kills it. */
void guest_lose(struct guest *guest, const char *reason);
/* Kills it now, and removes it in the background. Not before `started`. */
void guest_close(struct guest *guest, void (*removed)(void *owner));
