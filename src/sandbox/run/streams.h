/* The channels of one run: the program's standard streams, its runner, and its changed files. */
#pragma once

#include "sandbox/run/result.h"
#include "sandbox/run/spec.h"
#include "wire/mux.h"

struct streams_client {
    /* `stream` is 0 for stdout and 1 for stderr. */
    void (*output)(void *owner, int stream, struct span bytes);
    /* Standard input can take more. */
    void (*wants_input)(void *owner);
    /* The runner has closed its channel. */
    void (*runner_closed)(void *owner);
    /* After streams_drain, the last of them has closed. */
    void (*drained)(void *owner);
};

struct streams {
    struct run_facts *facts; /* where all that arrives is kept */
    const struct streams_client *client;
    void *owner;
    /* Private. */
    struct channel *channels[CHANNEL_CHANGES + 1]; /* by kind */
    bool discards_output, held, draining;
    size_t drained_bytes;
};

void streams_open(struct streams *streams, struct mux *mux, struct run_spec *spec);
/* Empty `bytes` are the end of the input. */
void streams_write_input(struct streams *streams, struct span bytes);
/* While output is held, the program blocks once its pipes are full. */
void streams_hold_output(struct streams *streams, bool held);
/* After the clean-up that ends the turn: collects the rest of the output, and the list of changed
 * files. */
void streams_drain(struct streams *streams, struct mux *mux);
