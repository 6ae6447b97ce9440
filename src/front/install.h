/* Installs packages in an open sandbox for a model or a remote client, as the SDK's `install` does
 * for its caller: wheels are fetched on the host, and pip puts them in place inside. */
#pragma once

#include "sandbox/sandbox.h"

struct install;

/* With what pip said, or a failure. The install is then gone. */
typedef void install_callback(void *owner, struct span report, const struct error *failure);

/* Fails unless the session's allow_packages covers every name. Else `done` is called once, and
 * later. The session must not be closed before then. */
struct install *install_start(struct sandbox *sandbox, const struct strings *names,
                              install_callback *done, void *owner, struct error *err);
void install_cancel(struct install *install);
