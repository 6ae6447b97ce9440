/* Judges a git config by its keys. Any line that is not plainly harmless is taken out, so this need
 * not read every form that git does. It does no I/O. */
#pragma once

#include "base/buffer.h"

struct git_setting {
    struct span line;
    const char *header; /* the line of its section, or "" if that was not understood */
    const char *key; /* in lower case, with "*" for any subsection; "" if it was not understood */
    const char *value;
    bool is_harmless;
};

/* Returns whether to keep the setting. */
typedef bool git_setting_judge(const struct git_setting *setting, void *context);

/* Adds the lines that stay to `kept`. Returns whether all did. */
bool git_config_filter(struct span text, git_setting_judge *judge, void *context,
                       struct buffer *kept);
