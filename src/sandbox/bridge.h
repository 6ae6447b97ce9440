/* The host's end of the program's requests. Each has a channel to itself, so no reply can go to the
 * wrong thread or process. A request is a verb, a newline and JSON; see docs/protocols.md. */
#pragma once

#include "gate/gate.h"
#include "loop/serial.h"
#include "sandbox/reports.h"
#include "wire/mux.h"

/* As reports_add. */
typedef void report_callback(void *owner, enum report_kind kind, json_t *body, const char *problem);

struct bridge;

/* All is borrowed. `settings` are the gate's, and `reader` takes the requests that are costly. */
struct bridge *bridge_new(struct gate *gate, const struct gate_settings *settings,
                          struct serial *reader, report_callback *report, void *owner);
/* Fails if the guest already has as many requests open as it may. */
int bridge_accept(struct bridge *bridge, struct channel *channel, struct error *err);
/* From now on, no request is acted on. */
void bridge_stop(struct bridge *bridge);
/* After bridge_stop: calls back, perhaps at once, when no other thread is reading for it. */
void bridge_settle(struct bridge *bridge, void (*settled)(void *owner));
/* Close the gate and settle the bridge first. */
void bridge_free(struct bridge *bridge);
