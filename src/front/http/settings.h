/* What the operator chose: the server's own flags and tokens, and the options and the gate that
 * every run starts from. */
#pragma once

#include "front/cli/load_config.h"
#include "service/service.h"
#include "tools/command.h"

#define DEFAULT_LISTEN "127.0.0.1:8470"

struct settings {
    char *host, *port;
    struct strings names; /* by which clients may know the server, besides its addresses */
    char *token;
    bool made_token;
    const char *reviewer_token; /* NULL if nobody can approve */
    struct server_limits limits;
    uint64_t max_body_bytes, drain_ms;
    struct config config;
};

extern const struct option serve_flags[];

/* Borrows `arguments`. Free the settings whether this fails or not. */
int settings_read(struct settings *settings, const struct arguments *arguments, struct error *err);
void settings_free(struct settings *settings);
