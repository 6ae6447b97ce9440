/* What the routes under /v1/sandboxes/{id} share. */
#pragma once

#include "front/http/request.h"

/* The sandbox that the path names, for a request that will use it. Else it refuses the request,
 * and returns NULL. */
struct berth *sandboxes_claim(struct request *request);
/* Answers for work in it that failed, perhaps because it was closed meanwhile. */
void sandboxes_fail(struct request *request, const struct error *failure);
