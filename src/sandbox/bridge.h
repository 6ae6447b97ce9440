/* The host's end of the program's requests. Each has a channel to itself, so no reply can go to the
 * wrong thread or process. A request is a verb, a newline and JSON; see docs/protocols.md. */
#pragma once

#include "gate/gate.h"
#include "sandbox/reports.h"
#include "wire/mux.h"

/* As reports_add. */
typedef void report_callback(void *owner, enum report_kind kind, json_t *body, const char *problem);

struct bridge;

/* `gate` and `tools` are borrowed. */
struct bridge *bridge_new(struct gate *gate, const struct toolset *tools, report_callback *report,
                          void *owner);
/* Fails if the guest already has as many requests open as it may. */
int bridge_accept(struct bridge *bridge, struct channel *channel, struct error *err);
/* From now on, no request is acted on. */
void bridge_stop(struct bridge *bridge);
/* Close the gate first. */
void bridge_free(struct bridge *bridge);
