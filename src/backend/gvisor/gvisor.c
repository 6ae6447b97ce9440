#include "backend/gvisor/gvisor.h"

static void *prepare(struct error *err)
{
    error_set(err, ERROR_SANDBOX, 0, "gvisor is not in this version");
    return NULL;
}

const struct backend gvisor_backend = {.name = "gvisor", .prepare = prepare};
