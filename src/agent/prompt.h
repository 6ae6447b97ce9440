/* What a model is told: its task, and what became of each reply. */
#pragma once

#include "sandbox/run/result.h"

void prompt_add_task(struct buffer *out, const struct toolset *tools, struct span instructions);
/* What to do about a step that ended with `status`. */
const char *prompt_advice(const char *status, bool has_effects);
/* Each returns false, and adds nothing, if there are none to tell of. */
bool prompt_add_earlier_effects(struct buffer *out, const json_t *summary);
bool prompt_add_edits(struct buffer *out, const struct result *result);
