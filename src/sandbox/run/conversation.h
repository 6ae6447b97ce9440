/* Carries effects from one turn of an open sandbox to the next. See `conversation` in spec.h. */
#pragma once

#include "sandbox/run/result.h"
#include "sandbox/run/spec.h"
#include "sandbox/sandbox.h"

/* When the run begins. */
void conversation_begin_turn(const struct sandbox *sandbox, struct run_spec *spec);
/* Only for a turn that began. It leaves the spec's journal good only for journal_free. */
void conversation_end_turn(struct sandbox *sandbox, struct run_spec *spec,
                           const struct result *result);
