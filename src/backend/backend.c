#include "backend/backend.h"

#include "backend/docker/docker.h"
#include "backend/gvisor/gvisor.h"
#include "backend/native/native.h"
#include "base/fd.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

const struct backend *backend_get(enum backend_id id)
{
    static const struct backend *const backends[BACKEND_COUNT] = {
        [BACKEND_NATIVE] = &native_backend,
        [BACKEND_DOCKER] = &docker_backend,
        [BACKEND_GVISOR] = &gvisor_backend,
    };
    return backends[id];
}

unsigned spec_core_count(const struct sandbox_spec *spec)
{
    return (unsigned)fmin(ceil(spec->cpu_cores), (double)sysconf(_SC_NPROCESSORS_ONLN));
}

void instance_clear(struct instance *instance)
{
    fd_close(&instance->to_guest);
    fd_close(&instance->from_guest);
    free(instance->python);
    free(instance->why_no_python);
    json_decref(instance->layers);
    strings_free(&instance->notes);
    strings_free(&instance->refused_calls);
    strings_free(&instance->env);
}
