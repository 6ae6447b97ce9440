/* The host's end of the program's requests. Each has a channel to itself, so no reply can go to the
 * wrong thread or process. A request is a verb, a newline and JSON; see
 * docs/internals/protocols.md. */
#pragma once

#include "gate/gate.h"
#include "loop/work_queue.h"
#include "sandbox/run/program_outputs.h"
#include "wire/mux.h"

/* As program_outputs_add. */
typedef void report_callback(void *owner, enum report_kind kind, json_t *body, const char *problem);

struct guest_requests;

/* All is borrowed. `settings` are the gate's, and `reader` parses the requests that are large or
 * slow. */
struct guest_requests *guest_requests_new(struct gate *gate, const struct gate_settings *settings,
                                          struct work_queue *reader, report_callback *report,
                                          void *owner);
/* Fails if the guest already has as many requests open as it may. */
int guest_requests_accept(struct guest_requests *server, struct channel *channel,
                          struct error *err);
/* From now on, no request is acted on. */
void guest_requests_stop(struct guest_requests *server);
/* After guest_requests_stop: calls back, perhaps at once, when no other thread is reading for it.
 */
void guest_requests_settle(struct guest_requests *server, void (*settled)(void *owner));
/* Call gate_close and guest_requests_settle first. */
void guest_requests_free(struct guest_requests *server);
