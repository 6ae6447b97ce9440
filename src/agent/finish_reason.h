/* Whether a model finished its reply, by the reason that it gave for ending. */
#pragma once

#include "json/value.h"

/* Takes a model's answer, as in model.h. Unless the reply is complete, says why in `why`. */
bool finish_reason_is_complete(const json_t *answer, struct error *why);
