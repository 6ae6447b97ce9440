/* The network options as they were given. They may come in any order and from several sources, so
 * they are only read as a whole, by policy.h. */
#pragma once

#include "base/map.h"
#include "json/value.h"

enum network_mode {
    NETWORK_UNSET,
    NETWORK_NONE,
    NETWORK_RESTRICTED,
    NETWORK_FULL,
};

struct network_settings {
    enum network_mode mode;
    struct strings allow_hosts;
    json_t *extra_hosts, *gateways; /* maps, or NULL */
    uint64_t connection_limit;
    bool has_host_env;
    struct map host_env; /* each NAME=VALUE by its name, in place of the engine's environment */
};

/* Never NETWORK_UNSET. */
enum network_mode network_mode_of(const struct network_settings *settings);
const char *network_mode_name(enum network_mode mode);
/* Adds to host_env. Takes ownership of `assignment`, which is NAME=VALUE. */
void network_set_variable(struct network_settings *settings, char *assignment);
/* A variable of the host. NULL if it is unset or empty. */
const char *network_variable(const struct network_settings *settings, const char *name);
void network_settings_free(struct network_settings *settings);
