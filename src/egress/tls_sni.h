/* The server name in the first message of a TLS client. */
#pragma once

#include "egress/host.h"

enum tls_sni_result {
    TLS_SNI_UNFINISHED, /* more bytes are needed, and never more than fit a channel's window */
    TLS_SNI_NAMED,
    TLS_SNI_NAMELESS,  /* TLS, with no server name */
    TLS_SNI_MALFORMED, /* not TLS, too long, or open to two readings */
};

/* `bytes` is all that the client has sent so far. */
enum tls_sni_result tls_sni_read(struct span bytes, struct host_name *name);
