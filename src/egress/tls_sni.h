/* The server name in the first message of a TLS client. */
#pragma once

#include "egress/host.h"

enum hello_verdict {
    HELLO_UNFINISHED, /* more bytes are needed, and never more than fit a channel's window */
    HELLO_NAMED,
    HELLO_NAMELESS,  /* TLS, with no server name */
    HELLO_MALFORMED, /* not TLS, too long, or open to two readings */
};

/* `bytes` is all that the client has sent so far. */
enum hello_verdict hello_read(struct span bytes, struct host_name *name);
