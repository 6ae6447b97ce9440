#include "backend/backend.h"

#include "backend/native/native.h"

#include <math.h>
#include <unistd.h>

const struct backend *backend_get(enum backend_id id)
{
    static const struct backend *const backends[BACKEND_COUNT] = {
        [BACKEND_NATIVE] = &native_backend,
    };
    return backends[id];
}

unsigned spec_core_count(const struct sandbox_spec *spec)
{
    return (unsigned)fmin(ceil(spec->cpu_cores), (double)sysconf(_SC_NPROCESSORS_ONLN));
}
