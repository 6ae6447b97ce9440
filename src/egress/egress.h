/* The host's end of a sandbox's network. The guest asks about names and for connections, and all is
 * decided here; docs/reference/network.md has the rules. */
#pragma once

#include "audit/log.h"
#include "egress/settings.h"
#include "wire/mux.h"

struct egress;

/* Whether the settings are well formed, and the variables that they name are set. */
int egress_check(const struct network_settings *settings, struct error *err);
/* Whether programs make TLS connections of their own, and so need the host's certificates. */
bool egress_needs_certificates(const struct network_settings *settings);

/* Borrows `settings`, whose mode is not "none". */
struct egress *egress_new(uv_loop_t *loop, const struct network_settings *settings,
                          struct error *err);
/* Reads the host's certificates. Blocks, may run on any thread, and comes before all below. */
int egress_prepare(struct egress *egress, struct error *err);
struct span egress_certificates(const struct egress *egress);

/* Takes a channel of kind CHANNEL_LOOKUP or CHANNEL_CONNECTION. Fails if `detail` is malformed. */
int egress_accept(struct egress *egress, struct channel *channel, uint32_t kind, struct span detail,
                  struct error *err);

/* New connections go in this run's log, until the next begins. Shares `log`, which may be NULL. */
void egress_begin_run(struct egress *egress, struct audit_log *log);
/* For when every process has ended. Calls `delivered`, perhaps at once, when what they sent has
 * been passed on. That may be never, and is not after egress_stop. */
void egress_await_delivery(struct egress *egress, void (*delivered)(void *owner), void *owner);
/* Adds what has happened since the last run ended to `notes`. Returns how many lookups and
 * connections were refused in that time. */
uint64_t egress_end_run(struct egress *egress, struct strings *notes);

/* Closes and records every connection, while their channels still exist. */
void egress_stop(struct egress *egress);
/* After egress_stop. Calls `freed`, perhaps at once, when the records are written. */
void egress_free(struct egress *egress, void (*freed)(void *owner), void *owner);
