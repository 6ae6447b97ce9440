/* `cloche rpc`: the engine, spoken to over standard input and output. See
 * docs/internals/protocols.md. */
#pragma once

#include "sandbox/engine.h"

/* Serves until standard input ends, then ends every sandbox. `caller` is a pidfd whose process
 * ends it too, or -1: a child that the caller forked may hold the input open. */
void rpc_serve(struct engine *engine, int caller);
