/* The approver that asks a web service. The request and the answer are both signed, in the form
 * of the Standard Webhooks specification. docs/reference/gate.md has the exchange. */
#pragma once

#include "tools/tool.h"

struct webhook;
extern const struct tool_provider webhook_provider;

/* Reads {"url": ..., "secret": ...}. The result is a context for the provider, which releases it.
 */
struct webhook *webhook_new(const json_t *settings, struct error *err);
