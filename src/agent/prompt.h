/* What a model is told: its task, and what became of each reply. */
#pragma once

#include "sandbox/result.h"

void prompt_add_task(struct buffer *out, const struct toolset *tools, struct span instructions);
/* `effects` are the calls, of this attempt and those before, that are done or may be. Its length
 * is bounded, whatever the program did. */
void prompt_add_failure(struct buffer *out, const struct result *result, const json_t *effects);
/* What to do about a step that ended with `status`. */
const char *prompt_advice(const char *status, bool has_effects);
