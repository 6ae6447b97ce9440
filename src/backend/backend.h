/* A back end starts the guest in isolation, hands back its byte stream, and can measure and
 * kill what it started. Everything else is written once, above this interface. */
#pragma once

#include "backend/instance.h"
#include "jail/spec.h"

#include <uv.h>

/* An interpreter that has done its imports, and whose forks become the runners of new sandboxes. */
struct template;
struct environment;
/* Adds the variables that a program of this instance would have. */
typedef void template_environment(const struct environment *environment,
                                  const struct instance *instance, struct strings *env);

/* All three block. Any number of threads may fork one template at once. */
struct template_ops {
    struct template *(*start)(const void *host, const struct sandbox_spec *spec,
                              template_environment *build, const struct environment *environment,
                              struct error *err);
    /* A sandbox of the same spec, in which the runner of one run, or of turns, is waiting. */
    struct instance *(*fork)(const struct template *template, const struct sandbox_spec *spec,
                             bool for_turns, struct error *err);
    /* Its forks live on. */
    void (*stop)(struct template *template);
};

struct backend {
    const char *name;
    bool is_slow; /* to start and destroy, so that it must not hold up the shared workers */
    /* What all of an engine's sandboxes share. It does not change once it is made. */
    void *(*prepare)(struct error *err);
    void (*release)(void *host);

    /* These two block, and run on a worker thread. destroy kills, waits and removes. */
    struct instance *(*start)(const void *host, const struct sandbox_spec *spec, struct error *err);
    void (*destroy)(struct instance *instance);

    /* These run on the loop, between start and destroy. The first two may be NULL. */
    void (*watch)(struct instance *instance, uv_loop_t *loop);
    void (*unwatch)(struct instance *instance);
    void (*measure)(struct instance *instance);
    void (*kill)(struct instance *instance);

    /* These two block, and run on another thread while the loop may be using the instance. resume
     * follows even a suspend that failed. */
    int (*suspend)(struct instance *instance, struct error *err);
    void (*resume)(struct instance *instance);

    const struct template_ops *templates; /* may be NULL */
};

extern const struct backend native_backend, docker_backend, gvisor_backend;

enum backend_id {
    BACKEND_NATIVE,
    BACKEND_DOCKER,
    BACKEND_GVISOR,
    BACKEND_COUNT,
};

const struct backend *backend_get(enum backend_id id);
/* Passes on what `start` or `fork` has returned, unless descriptors have lacked on this thread
 * since fd_take_shortage. A part may then be missing, or `err` may name the wrong cause. */
struct instance *backend_check_fd_shortage(const struct backend *backend, struct instance *instance,
                                           struct error *err);
/* Calls `start`, and does so again if a protected file was replaced while it was being mounted. */
struct instance *backend_start(const struct backend *backend, const void *host,
                               const struct sandbox_spec *spec, struct error *err);
