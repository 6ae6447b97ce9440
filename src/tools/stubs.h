/* Tools as a model should see them: typed Python, which calls the tool when written as shown.
 *
 *     tools["fx-rate"](*, limit: int = 10, from_: str) -> {"rate": float}
 *         # The day's rate.
 *         # from_ ("from"): a currency code
 *
 * A stub's length is bounded, whatever its definition holds. */
#pragma once

#include "tools/tool.h"

/* Adds whole lines. */
void stub_add(const struct tool *tool, struct buffer *out);
/* Adds the stub of every tool, in order. */
void stubs_add(const struct toolset *tools, struct buffer *out);
