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

void network_set_variable(struct network_settings *settings, char *assignment)
{
    struct span name = {assignment, strcspn(assignment, "=")};
    free(map_get(&settings->host_env, name));
    map_set(&settings->host_env, name, assignment);
}

const char *network_variable(const struct network_settings *settings, const char *name)
{
    const char *assignment = map_get(&settings->host_env, span_of(name));
    const char *inherited = settings->has_host_env ? NULL : getenv(name);
    const char *value = assignment ? assignment + strlen(name) + 1 : inherited;
    return value && value[0] ? value : NULL;
}

void network_settings_free(struct network_settings *settings)
{
    strings_free(&settings->allow_hosts);
    json_decref(settings->extra_hosts);
    json_decref(settings->gateways);
    map_clear(&settings->host_env, free);
}
