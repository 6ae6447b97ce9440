/* Sandboxes that are ready before they are asked for. An engine that has opened its stock keeps a
 * few for options that repeat, and as many as a hold asks for. docs/pools.md has the rules. */
#pragma once

#include "sandbox/engine.h"
#include "sandbox/line.h"

/* With `for_turns`, open sandboxes come from it unasked too, and not only under a hold. */
void stock_open(struct engine *engine, bool for_turns);
/* Ends every hold. Until this has been called, the engine's loop cannot end. */
void stock_close(struct engine *engine);

/* Returns false if the sandbox is to be started in the plain way. */
bool stock_order(struct engine *engine, const struct options *options, enum purpose purpose,
                 struct order *order);

struct hold;

/* Keeps `count` ready for Python programs with these options, which it finishes and only borrows.
 * `ready` is called once, later, when the first is there or cannot be made. It may be NULL. */
struct hold *stock_hold(struct engine *engine, struct options *options, size_t count,
                        void (*ready)(void *owner, const struct error *failure), void *owner,
                        struct error *err);
size_t hold_count(const struct hold *hold);
/* Calls `released`, unless it is NULL, when what was kept for it alone has been removed. */
void hold_release(struct hold *hold, void (*released)(void *owner), void *owner);
