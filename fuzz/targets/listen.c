/* The address that `cloche serve` is told to listen on. Nothing listens. */
#include "harness.h"

#include "front/http/settings.h"

int __wrap_load_config(const struct arguments *arguments, struct config *config, struct error *err)
{
    return 0;
}

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    scoped(arguments_free) struct arguments arguments = {0};
    scoped(settings_free) struct settings settings;
    struct error err;
    arguments.values[FLAGS_OWN] = json_pack("{so}", "listen", value_from_name(span_of(text)));
    if (settings_read(&settings, &arguments, &err) < 0)
        return;
    require(settings.host[0] && settings.port[0]);
    require(!settings.port[strspn(settings.port, "0123456789")]);
    require(strtod(settings.port, NULL) <= UINT16_MAX);
}
