/* A pool makes sandboxes of one sandbox_config before they are needed, and renews its template. A
 * sandbox that has been handed out is never returned to it. */
#pragma once

#include "sandbox/pool/config.h"

struct pool;

/* `changed` is called whenever a sandbox has been made ahead, or has failed to be. */
struct pool *pool_new(uv_loop_t *loop, const struct options *options, const void *host,
                      void (*changed)(void *owner, const struct error *failure), void *owner);
/* How many to keep ready from now on. */
void pool_keep(struct pool *pool, enum warm_mode warm_mode, size_t count);
size_t pool_count(const struct pool *pool, enum warm_mode warm_mode);
/* Removes all that it has. Then calls `closed`, unless that is NULL, and never `changed` again. */
void pool_close(struct pool *pool, void (*closed)(void *owner), void *owner);

/* One sandbox from a pool: a ready one, or else the means to make it. */
struct pool_checkout {
    struct instance *instance;
    struct pool *pool;
    /* Private. */
    struct template_ref *ref;
    const struct template *template;
    enum warm_mode warm_mode;
};

struct pool_checkout pool_checkout(struct pool *pool, enum warm_mode warm_mode);
/* Blocks, on any thread, unless the checkout has its instance. */
void pool_checkout_fill(struct pool_checkout *checkout, struct error *err);
/* On the loop, whether it was filled or not. The instance is then the caller's. */
void pool_checkout_close(struct pool_checkout *checkout);
