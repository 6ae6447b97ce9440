/* A gate that decides nothing: its "relay" callback stands for the run's real gate, in another
 * engine. docs/internals/protocols.md has the queries and the answers. */
#pragma once

#include "gate/call.h"

bool remote_gate_is_set(const struct gate *gate);
/* In place of gate_open, and of the steps of a call. */
void remote_gate_open(struct gate *gate, json_t *layers);
void remote_gate_call(struct call *call, const char *name);
