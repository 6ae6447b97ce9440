/* What the engine holds of a started sandbox, whichever back end started it. */
#pragma once

#include "base/error.h"
#include "wire/usage.h"

#include "jail/shared/folder.h"
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* A started sandbox. The back end owns all of it, and puts it at the start of its own state. */
struct instance {
    int to_guest, from_guest;  /* non-blocking */
    const char *end_of_stream; /* what that means, if more than that the guest has ended */
    char *python;              /* the interpreter's path inside, or NULL */
    char *why_no_python;
    bool python_is_writable;       /* through a mount, so it must not be run on the host */
    bool python_is_foreign;        /* it is an image's, and the host has none like it */
    struct strings env;            /* the image's */
    struct shared_folder *folders; /* its writable mounts */
    pid_t host_pid; /* all its processes descend from this one; 0 if that is not known */
    struct buffer mount_identities; /* for a pool, to tell that a folder has been replaced */
    json_t *layers;
    struct strings notes;         /* on what this host could not provide */
    struct strings refused_calls; /* each system call's name, once */
    struct usage usage;           /* as of the last measure */
    bool counts_exited_processes; /* a measure misses nothing of processes that have ended */
    struct usage *reported; /* where the guest's own figures go, or NULL if it may send none */
};

/* Makes the socket `*stream` both directions of the stream, and sets it to -1. */
int instance_take_stream(struct instance *instance, int *stream, struct error *err);
/* Frees what the fields hold, and closes the stream. */
void instance_clear(struct instance *instance);
/* For one whose limits rest on a measurement that has failed. The caller must kill it. */
void instance_note_unmeasured(struct instance *instance, int errnum);
