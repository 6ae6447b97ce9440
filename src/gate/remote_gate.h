/* A gate that decides nothing: its "relay" callback stands for the run's real gate, in another
 * engine. docs/internals/protocols.md has the questions and the answers. */
#pragma once

#include "gate/call.h"

bool relay_is_set(const struct gate *gate);
/* In place of gate_open, and of the steps of a call. */
void relay_open(struct gate *gate, json_t *layers);
void relay_call(struct call *call, const char *name);
