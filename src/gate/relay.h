/* A gate that decides nothing: its "relay" callback stands for the run's real gate, in another
 * engine. docs/protocols.md has the questions and the answers. */
#pragma once

#include "gate/gate.h"

bool relay_is_set(const struct gate *gate);
/* In place of gate_open and gate_call. */
void relay_open(struct gate *gate, json_t *layers);
void relay_call(struct gate *gate, const char *name, json_t *args, reply_callback *reply,
                void *owner);
