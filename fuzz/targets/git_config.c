/* A config that a program wrote. What is kept of it must have nothing more to take out. */
#include "harness.h"

#include "jail/shared/git_config.h"

static bool keep_if_harmless(const struct git_setting *setting, void *context)
{
    require(!setting->is_harmless || !memchr(setting->line.data, '\n', setting->line.length));
    require(!setting->is_harmless || !strstr(setting->key, "core.fsmonitor"));
    return setting->is_harmless;
}

void fuzz(struct span input)
{
    scoped_buffer kept = {0};
    scoped_buffer again = {0};
    git_config_filter(input, keep_if_harmless, NULL, &kept);
    git_config_filter(buffer_span(&kept), keep_if_harmless, NULL, &again);
    require(again.length == kept.length);
}
