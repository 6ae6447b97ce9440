/* Reads what an SDK's "run", "open" or "check" message asks for. */
#pragma once

#include "front/rpc/message.h"
#include "sandbox/run/spec.h"

/* The SDK's tools and callbacks are given `provider` and `context`. */
int request_read_gate(const json_t *header, const struct tool_provider *provider, void *context,
                      struct gate_settings *settings, struct error *err);
int request_read_options(const json_t *header, struct options *options, struct error *err);
/* After request_read_gate. */
/* With "resume", `exchange` is told of each change to the journal. */
int request_read_journal(const json_t *header, struct span saved, void *exchange,
                         struct journal *journal, struct error *err);
int request_read_job(struct message *message, void *exchange, struct run_spec *spec,
                     struct error *err);
