/* A back end starts the guest somewhere sealed, hands back its byte stream, and can measure and
 * kill what it started. Everything else is written once, above this interface. */
#pragma once

#include "base/error.h"
#include "wire/usage.h"

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

struct mount_spec {
    char *host;  /* absolute; may lead through links */
    char *guest; /* absolute and normalised */
    bool writable;
};

struct sandbox_spec {
    uint64_t memory_bytes, disk_bytes, pids;
    double cpu_cores;
    struct mount_spec *mounts; /* a folder comes before what is mounted within it */
    size_t mount_count;
    char *python;         /* a path, a name on PATH, or NULL for python3 if there is one */
    char *node;           /* likewise */
    char *image, *rootfs; /* one or neither, in place of the host's software */
    json_t *labels;       /* borrowed */
    bool strict;
    bool under_gvisor;
    bool runs_probe;  /* KIT_GUEST must be there, and no other software need be */
    bool has_network; /* the guest will answer DNS, and listen on low ports of the loopback */
};

/* Whole cores, for sizing pools of threads and processes. */
unsigned spec_core_count(const struct sandbox_spec *spec);
/* The copy owns its labels, which spec_free leaves to the caller. */
struct sandbox_spec spec_copy(const struct sandbox_spec *spec);
void spec_free(struct sandbox_spec *spec);
bool spec_mounts_at(const struct sandbox_spec *spec, const char *path);
/* What may be full when a write inside finds no room. The caller frees it. */
char *spec_describe_disks(const struct sandbox_spec *spec);
/* The files and folders that go with its disk_bytes. */
uint64_t spec_inode_count(const struct sandbox_spec *spec);
/* What the host must allow, which under gVisor includes that kernel's own needs. */
struct sandbox_spec spec_seen_from_host(const struct sandbox_spec *spec);

/* A started sandbox. The back end owns all of it, and puts it at the start of its own state. */
struct instance {
    int to_guest, from_guest;  /* non-blocking */
    const char *end_of_stream; /* what that means, if more than that the guest has ended */
    char *python;              /* the interpreter's path inside, or NULL */
    char *why_no_python;
    bool python_is_writable; /* through a mount, so it must not be run on the host */
    bool python_is_foreign;  /* it is an image's, and the host has none like it */
    struct strings env;      /* the image's */
    json_t *layers;
    struct strings notes;         /* on what this host could not provide */
    struct strings refused_calls; /* each system call's name, once */
    struct usage usage;           /* as of the last measure */
    bool counts_the_dead;         /* a measure misses nothing of processes that have ended */
    struct usage *reported; /* where the guest's own figures go, or NULL if it may send none */
};

/* Frees what the fields hold, and closes the stream. */
void instance_clear(struct instance *instance);
/* For one whose limits rest on a measurement that has failed. The caller must kill it. */
void instance_note_unmeasured(struct instance *instance, int errnum);

/* An interpreter that has done its imports, and whose forks become the runners of new sandboxes. */
struct template;
/* Adds the variables that a program of this instance would have. */
typedef void template_environment(const void *context, const struct instance *instance,
                                  struct strings *env);

/* All three block. Any number of threads may fork one template at once. */
struct template_ops {
    struct template *(*start)(const void *host, const struct sandbox_spec *spec,
                              template_environment *environment, const void *context,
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

    /* These run on the loop, between start and destroy. */
    void (*watch)(struct instance *instance, uv_loop_t *loop);
    void (*unwatch)(struct instance *instance);
    void (*measure)(struct instance *instance);
    void (*kill)(struct instance *instance);

    const struct template_ops *templates; /* may be NULL */
};

enum backend_id {
    BACKEND_NATIVE,
    BACKEND_DOCKER,
    BACKEND_GVISOR,
    BACKEND_COUNT,
};

const struct backend *backend_get(enum backend_id id);
/* Passes on what `start` or `fork` has returned, unless descriptors have lacked on this thread
 * since fd_take_shortage. A part may then be missing, or `err` may name the wrong cause. */
struct instance *backend_vet(const struct backend *backend, struct instance *instance,
                             struct error *err);
