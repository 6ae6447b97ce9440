/* `cloche rpc`: the engine, spoken to over standard input and output. See docs/protocols.md. */
#pragma once

#include "sandbox/engine.h"

/* Serves until standard input ends, then ends every sandbox. */
void rpc_serve(struct engine *engine);
