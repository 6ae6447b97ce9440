/* The links that a sandbox's gateway requests have finished with. Many clients connect anew for
 * each request, and a used link saves that a handshake and the parsing of every certificate. */
#pragma once

#include "http/stream.h"

#define SPARES_MAX 8

/* All zeros is none. */
struct spares {
    struct http_link *links[SPARES_MAX];
    size_t count;
};

/* The one that was used last, or else a new one. NULL on failure. */
struct http_link *spares_take(struct spares *spares, uv_loop_t *loop, struct error *err);
/* Takes ownership of `link`, which has no stream, or is NULL. */
void spares_keep(struct spares *spares, struct http_link *link);
void spares_free(struct spares *spares);
