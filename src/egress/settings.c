#include "egress/settings.h"

#include <stdlib.h>
#include <string.h>

enum network_mode network_mode_of(const struct network_settings *settings)
{
    if (settings->mode != NETWORK_UNSET)
        return settings->mode;
    bool names_a_host = settings->allow_hosts.count || json_object_size(settings->gateways);
    return names_a_host ? NETWORK_RESTRICTED : NETWORK_NONE;
}

const char *network_mode_name(enum network_mode mode)
{
    static const char *const names[] = {
        [NETWORK_NONE] = "none", [NETWORK_RESTRICTED] = "restricted", [NETWORK_FULL] = "full"};
    return names[mode];
}

const char *network_variable(const struct network_settings *settings, const char *name)
{
    const char *value = settings->has_host_env ? NULL : getenv(name);
    size_t length = strlen(name);
    for (size_t i = 0; i < settings->host_env.count; i++) {
        const char *assignment = settings->host_env.items[i];
        if (strncmp(assignment, name, length) == 0 && assignment[length] == '=')
            value = assignment + length + 1;
    }
    return value && value[0] ? value : NULL;
}

void network_settings_free(struct network_settings *settings)
{
    strings_free(&settings->allow_hosts);
    json_decref(settings->extra_hosts);
    json_decref(settings->gateways);
    strings_free(&settings->host_env);
}
