/* Digests that say which effect, or which request to a reviewer, a call's bound arguments mean. */
#pragma once

#include "gate/replay/fingerprint.h"
#include "tools/tool.h"

/* For a tool with a key. */
struct digest identity_key(const struct tool *tool, const json_t *args);
/* For a tool with no key. A call and its retry share one of these fingerprints, even if the retry
 * has a new uuid, time or remark. */
void identity_add_likeness(const struct tool *tool, json_t *args, struct fingerprints *set);
/* The same for calls that differ only in an amount. */
struct digest identity_subject(const struct tool *tool, json_t *args);
