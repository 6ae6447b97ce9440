/* The audit log's format, as docs/reference/audit.md gives it. No I/O. */
#pragma once

#include "base/buffer.h"
#include "base/id.h"

#define AUDIT_VERSION 1
/* A record's last bytes, from its "seq" on, fit in this many. So do its first, up to a log's id. */
#define CHAIN_EDGE_MAX 128

/* A place in a chain: the record that has this number and seal. All zeros is before the first. */
struct chain_position {
    uint64_t seq;
    char mac[65];
};

/* Adds the line for a record to `out`, and moves `position` on to it. `members` is a JSON object
 * that is not empty, less its closing brace. */
void chain_seal(struct span key, struct chain_position *position, struct span members,
                struct buffer *out);
/* Reads the number and seal from the end of a line, which has no newline. */
bool chain_read_position(struct span line, struct chain_position *position);
/* Whether the line's seal is the right one to follow `previous`. */
bool chain_follows(struct span key, const struct chain_position *previous, struct span line);

/* A log's first record starts with this and the log's id, which is read back from it. */
#define CHAIN_OPENING "{\"v\":1,\"event\":\"log\",\"log\":\""
bool chain_read_log_id(struct span first_line, struct id *log_id);
