/* All of an engine's pools of ready sandboxes, one for each set of options. A pool is made
 * automatically for options that repeat, and keeps a few ready. A reservation keeps as many as it
 * asks for. docs/reference/pools.md has the rules. */
#pragma once

#include "sandbox/engine.h"
#include "sandbox/pool/pool.h"

/* With `for_turns`, open sandboxes come from the automatic pools too, and not only from a
 * reservation. */
void pool_manager_open(struct engine *engine, bool for_turns);
/* Ends every reservation. Until this has been called, the engine's loop cannot end. */
void pool_manager_close(struct engine *engine);

/* Leaves `checkout` alone if the sandbox is to be started without a pool. */
void pool_manager_checkout(struct engine *engine, const struct options *options,
                           enum warm_mode warm_mode, struct pool_checkout *checkout);

struct pool_reservation;

/* Keeps `count` ready for Python programs with these options, which it finishes and only borrows.
 * `ready` is called once, later, when the first is there or cannot be made. It may be NULL. */
struct pool_reservation *pool_reserve(struct engine *engine, struct options *options, size_t count,
                                      void (*ready)(void *owner, const struct error *failure),
                                      void *owner, struct error *err);
size_t pool_reservation_count(const struct pool_reservation *reservation);
/* Calls `released`, unless it is NULL, when what was kept for it alone has been removed. */
void pool_reservation_release(struct pool_reservation *reservation, void (*released)(void *owner),
                              void *owner);
