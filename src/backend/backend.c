#include "backend/backend.h"

#include "base/fd.h"
#include <errno.h>
#include <string.h>

#define START_TRIES_MAX 5

const struct backend *backend_get(enum backend_id id)
{
    static const struct backend *const backends[BACKEND_COUNT] = {
        [BACKEND_NATIVE] = &native_backend,
        [BACKEND_DOCKER] = &docker_backend,
        [BACKEND_GVISOR] = &gvisor_backend,
    };
    return backends[id];
}

struct instance *backend_check_fd_shortage(const struct backend *backend, struct instance *instance,
                                           struct error *err)
{
    int errnum = fd_take_shortage();
    if (!errnum)
        return instance;
    if (instance)
        backend->destroy(instance);
    error_set(err, ERROR_SANDBOX, errnum, "cannot start a sandbox");
    error_append(err, " (see `ulimit -Hn`)");
    fd_take_shortage();
    return NULL;
}

struct instance *backend_start(const struct backend *backend, const void *host,
                               const struct sandbox_spec *spec, struct error *err)
{
    for (int tries = 1;; tries++) {
        struct instance *instance =
            backend_check_fd_shortage(backend, backend->start(host, spec, err), err);
        if (instance || tries == START_TRIES_MAX || !strstr(err->message, strerror(ESTALE)))
            return instance;
    }
}
