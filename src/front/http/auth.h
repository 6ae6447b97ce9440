/* Who may ask: the Host and the Origin, which keep other sites' pages out, and then the token. */
#pragma once

#include "front/http/request.h"

/* Gives the request its rights. Returns false if it has refused the request. `path_token` may be
 * NULL. */
bool auth_admit(struct request *request, const char *path_token);
