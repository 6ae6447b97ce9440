#include "backend/docker/docker.h"

static void *prepare(struct error *err)
{
    error_set(err, ERROR_SANDBOX, 0, "docker is not in this version");
    return NULL;
}

const struct backend docker_backend = {.name = "docker", .prepare = prepare};
