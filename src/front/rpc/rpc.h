/* `cloche rpc`: the service, spoken to over standard input and output. It trusts its caller with
 * the host's files and commands, so it must never be put on a socket. */
#pragma once

#include "base/error.h"

/* Serves until standard input ends, then ends every sandbox. `caller` is a pidfd whose process
 * ends it too, or -1: a child that the caller forked may hold the input open. */
int rpc_serve(int caller, struct error *err);
